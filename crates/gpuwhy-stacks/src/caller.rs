//! Finds who called into the C library.

use gpuwhy_model::{Caller, Stack, Text};

use crate::space::{Files, Space};
use crate::unwind::{Cursor, Step};

const MOST_FRAMES: usize = 24;

pub fn caller(mut space: Space, stack: &Stack) -> Option<Caller> {
    let mut files = Files::default();
    files.skips_lines = true;
    let (mut cursor, mut via) = (Cursor::new(stack, true), None);
    for _ in 0..MOST_FRAMES {
        let file = &space.mapping_at(cursor.address())?.file;
        if !is_runtime(file) {
            return Some(Caller { object: file.clone(), via });
        }
        let (object, address) = space.object_at(cursor.address(), &mut files)?;
        via = object.symbol_at(address).filter(|name| !name.starts_with('_')).map(String::from);
        let Step::Caller(next) = cursor.step(&mut space, &mut files) else { return None };
        cursor = next;
    }
    None
}

/// Code that opens and closes only on behalf of its caller.
pub fn is_runtime(file: &Text) -> bool {
    ["libc.so", "libc-", "libpthread", "librt", "libstdc++", "[vdso]"].iter().any(|name| file.name().starts_with(name))
}
