//! The reasons that `attribution` can give. Each stands for one `Attribution`, and has the text that `--verbose`
//! prints.

use gpuwhy_model::Attribution;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    IsTheError,
    NamedByTheError,
    KilledTheProcess,
    Recorded,
    WaitedOn,
    AllThatIsWrong,
    ErrorFollowsFromIt,
    ErrorIsAboutIt,
    FailedRightAfter,
    OutputWasMissed,
    WentOnWithout,
    OnlyAWarning,
    MayHaveGoneOn,
    OneOfSeveral,
    OtherErrorFollows,
    StoppedLater,
    MayHaveHung,
    StoppedByTimeout,
    OtherProcessFailedLater,
    ComesAfterTheError,
    FollowsTheError,
    JobSucceeded,
    ProgressFollows,
    Handled,
    ProcessWentOn,
    DidWithout,
    ErrorIsAboutSomethingElse,
    EarlierAttempt,
    NothingRanIntoIt,
}

impl Reason {
    pub fn attribution(self) -> Attribution {
        self.meaning().0
    }

    pub fn text(self) -> &'static str {
        self.meaning().1
    }

    fn meaning(self) -> (Attribution, &'static str) {
        use Attribution::{Degraded, Echo, Ending, LedTo, Survived, Unclear, Unrelated};
        match self {
            Reason::IsTheError => (Ending, "it is the error that ended the job"),
            Reason::NamedByTheError => (Ending, "the error that ended the job names it"),
            Reason::KilledTheProcess => (Ending, "it killed the process whose failure ended the job"),
            Reason::Recorded => (Ending, "the record of the job says that it ended so"),
            Reason::WaitedOn => (Ending, "the job is waiting on it"),
            Reason::AllThatIsWrong => (Ending, "it degrades the run, and nothing else is wrong"),
            Reason::ErrorFollowsFromIt => (LedTo, "the error that ended the job is one that follows from it"),
            Reason::ErrorIsAboutIt => (LedTo, "the error that ended the job is about the same thing"),
            Reason::FailedRightAfter => (LedTo, "the job failed right after it, and gave no other reason"),
            Reason::OutputWasMissed => (LedTo, "the script went on, and its next step only missed a file"),
            Reason::WentOnWithout => (Degraded, "the job went on, but not as it should have"),
            Reason::OnlyAWarning => (Unclear, "it is only a warning, and the log does not show what came of it"),
            Reason::MayHaveGoneOn => (Unclear, "programs often go on after it, and the last error does not mention it"),
            Reason::OneOfSeveral => (Unclear, "it is one of several things that would each have had this effect"),
            Reason::OtherErrorFollows => (Unclear, "the job ended with another error, which may not follow from it"),
            Reason::StoppedLater => (Unclear, "the job was stopped from outside later, and may have hung on it"),
            Reason::MayHaveHung => (Unclear, "it stopped a job that had shown an error, and no progress since"),
            Reason::StoppedByTimeout => (Echo, "it follows from the signal that gpuwhy sent at its own --timeout"),
            Reason::OtherProcessFailedLater => (Unclear, "another program was started afterwards, and failed too"),
            Reason::ComesAfterTheError => (Unclear, "it comes after the error that ended the job"),
            Reason::FollowsTheError => (Echo, "it only follows from the error that ended the job"),
            Reason::JobSucceeded => (Survived, "the job did not fail"),
            Reason::ProgressFollows => (Survived, "the job made progress after it"),
            Reason::Handled => (Survived, "the program handled it and went on"),
            Reason::ProcessWentOn => (Survived, "the process went on after it, or did not end the job"),
            Reason::DidWithout => (Survived, "the program did without, and later failed over something else"),
            Reason::ErrorIsAboutSomethingElse => (Unrelated, "the error that ended the job is about something else"),
            Reason::EarlierAttempt => (Unrelated, "it belongs to an earlier run in the same file"),
            Reason::NothingRanIntoIt => (Unrelated, "nothing was seen to run into it"),
        }
    }
}
