//! The languages that builds compile, and the names of their compilers.

use crate::engine::prelude::*;

pub struct Language {
    /// As CMake calls it.
    pub id: &'static str,
    pub name: &'static str,
    /// Those that choose its compiler, the usual one first.
    pub variables: &'static [&'static str],
    /// Its compilers, the usual one first; then other names, the parts that a driver starts, and wrappers.
    programs: [&'static str; 2],
    pub debian: &'static str,
}

pub static LANGUAGES: [Language; 5] = [
    Language {
        id: "C",
        name: "C",
        variables: &["CC", "OMPI_CC", "MPICH_CC"],
        programs: ["gcc cc clang icx icc nvc", "cc1 mpicc mpiicc mpiicx"],
        debian: "gcc",
    },
    Language {
        id: "CXX",
        name: "C++",
        variables: &["CXX", "OMPI_CXX", "MPICH_CXX"],
        programs: ["g++ c++ clang++ icpx icpc nvc++", "cc1plus mpicxx mpic++ mpiCC mpiicpc mpiicpx"],
        debian: "g++",
    },
    Language {
        id: "Fortran",
        name: "Fortran",
        variables: &["FC", "F77", "F90", "OMPI_FC", "MPICH_FC"],
        programs: [
            "gfortran ifx ifort flang nvfortran",
            "f951 f77 f95 pgf90 ftn mpifort mpif90 mpif77 mpiifort mpiifx",
        ],
        debian: "gfortran",
    },
    Language { id: "CUDA", name: "CUDA", variables: &["CUDACXX", "NVCC"], programs: ["nvcc", ""], debian: "" },
    Language { id: "HIP", name: "HIP", variables: &["HIPCXX"], programs: ["hipcc", ""], debian: "" },
];

impl Language {
    pub fn named(id: &str) -> Option<&'static Language> {
        LANGUAGES.iter().find(|language| language.id == id)
    }

    pub fn of_program(program: &Text) -> Option<&'static Language> {
        let name = program.name();
        let has = |language: &&Language| language.programs.join(" ").split(' ').any(|it| it == plain_name(&name));
        LANGUAGES.iter().find(has)
    }

    /// Those that can stand in for one another, the usual one first.
    pub fn compilers(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.programs[0].split(' ')
    }

    /// Its entry in CMake's cache.
    pub fn entry(&self) -> String {
        format!("CMAKE_{}_COMPILER", self.id)
    }
}

/// `g++` of `x86_64-linux-gnu-g++-12`.
pub fn plain_name(program: &str) -> &str {
    program.rsplit('-').find(|part| !part.starts_with(|c: char| c.is_ascii_digit())).unwrap_or(program)
}

/// The compiler that a message says is not there. CMake puts its name in a paragraph of its own.
pub fn compiler_named(case: &Case, symptom: &Symptom) -> Option<Text> {
    let lines = case.ending.error.iter().flat_map(|error| &error.lines);
    let mut after = lines.skip_while(|line| line.number != symptom.quoted().number || !line.text.ends_with(':'));
    let below = after.nth(1).and_then(|line| line.text.trim().trim_end_matches('.').split(' ').next());
    symptom.field(field::TOOL).or(below).map(Text::from)
}
