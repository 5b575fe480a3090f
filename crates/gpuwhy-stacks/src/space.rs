//! One process's memory and the files of code in it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Cursor};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;

use gpuwhy_loader::Root;
use gpuwhy_model::{Frame, Mapping, Text};

use crate::object::{Object, Source};
use crate::source::Sources;

/// What has been read of files so far. The ranks of a job run the same ones.
#[derive(Default)]
pub struct Files {
    /// By device and inode.
    objects: HashMap<(u64, u64), Option<Arc<Object>>>,
    pub(crate) sources: Sources,
    /// Reading line tables takes longer than the tracer may.
    pub(crate) skips_lines: bool,
}

pub struct Space {
    pub(crate) pid: i32,
    pub(crate) memory: Arc<File>,
    /// Those of code.
    mappings: Vec<Mapping>,
    /// By the start of their mappings.
    objects: HashMap<u64, Option<Arc<Object>>>,
    /// By address, and by whether a call is made there.
    frames: HashMap<(u64, bool), Vec<Frame>>,
}

impl Space {
    pub fn new(pid: i32, memory: File, mut mappings: Vec<Mapping>) -> Space {
        mappings.retain(|mapping| mapping.executable);
        Space { pid, memory: Arc::new(memory), mappings, objects: HashMap::new(), frames: HashMap::new() }
    }

    pub(crate) fn mappings(&self) -> &[Mapping] {
        &self.mappings
    }

    pub(crate) fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        self.mappings.iter().find(|mapping| (mapping.start..mapping.end).contains(&address))
    }

    pub(crate) fn read(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.memory.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
    }

    /// A path is the process's own, unless it is in a `chroot`.
    pub(crate) fn open(&self, path: impl AsRef<Path>) -> io::Result<File> {
        let path = fs::read_link(format!("/proc/{}/cwd", self.pid))?.join(path);
        Root::at(format!("/proc/{}/root", self.pid)).open(&path).or_else(|_| Root::default().open(&path))
    }

    /// The file whose code is at `pc`, and the same address in that file.
    pub(crate) fn object_at(&mut self, pc: u64, files: &mut Files) -> Option<(Arc<Object>, u64)> {
        let mapping = self.mapping_at(pc)?.clone();
        if !self.objects.contains_key(&mapping.start) {
            self.objects.insert(mapping.start, self.load(&mapping, files));
        }
        let object = self.objects[&mapping.start].clone()?;
        let address = object.address_of(pc - mapping.start + mapping.offset)?;
        Some((object, address))
    }

    fn load(&self, mapping: &Mapping, files: &mut Files) -> Option<Arc<Object>> {
        if mapping.file == "[vdso]" {
            let image = self.read(mapping.start, (mapping.end - mapping.start) as usize)?;
            return Object::read(Box::new(Cursor::new(image)), None).map(Arc::new);
        }
        // A program that was built again while it ran is still to be had; a library is not.
        let program = format!("/proc/{}/exe", self.pid);
        let file = match mapping.is_deleted {
            true if Text::new(fs::read_link(&program).ok()?).bytes().starts_with(mapping.file.bytes()) => {
                File::open(program).ok()?
            }
            true => return None,
            false => self.open(mapping.file.path()).ok()?,
        };
        let beside = |name: &str| {
            let places = [mapping.file.dir(), mapping.file.dir().join(".debug")];
            places.iter().find_map(|dir| Some(Box::new(self.open(dir.join(name).path()).ok()?) as Box<dyn Source>))
        };
        let metadata = file.metadata().ok()?;
        let read = || Object::read(Box::new(file), if files.skips_lines { None } else { Some(&beside) }).map(Arc::new);
        files.objects.entry((metadata.dev(), metadata.ino())).or_insert_with(read).clone()
    }

    /// Several where functions were inlined, innermost first. Empty for code that is in no file.
    pub(crate) fn frames_at(&mut self, pc: u64, is_call: bool, files: &mut Files) -> &[Frame] {
        if !self.frames.contains_key(&(pc, is_call)) {
            let frames = self.describe(pc, is_call, files);
            self.frames.insert((pc, is_call), frames);
        }
        &self.frames[&(pc, is_call)]
    }

    fn describe(&mut self, pc: u64, is_call: bool, files: &mut Files) -> Vec<Frame> {
        let Some(path) = self.mapping_at(pc).map(|mapping| mapping.file.to_string()) else { return Vec::new() };
        let bare = Frame { file: path.clone(), object: Some(path), ..Frame::default() };
        let Some((object, address)) = self.object_at(pc, files) else { return vec![bare] };
        let frame = |location: crate::object::Location| match location.file_and_line {
            Some((file, line)) => Frame { function: location.function, file, line: Some(line), ..bare.clone() },
            None => Frame { function: location.function, address: is_call.then_some(address), ..bare.clone() },
        };
        object.locations(address).into_iter().map(frame).collect()
    }
}
