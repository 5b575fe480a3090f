//! Turns a pickle of plain data into JSON. It knows no instruction that names a class or calls anything.
//!
//! serde-pickle cannot read PyTorch's dumps: it takes a shared dictionary with shared keys for a recursive one. It
//! would also copy shared values without bound, so that a few hundred bytes could take all memory. Here each value is
//! weighed as it is built, with its copies.

use std::collections::HashMap;

use serde::ser::{Error, Serialize, Serializer};

const DEEPEST: u32 = 16;
/// Bytes of JSON. PyTorch's default of 2,000 entries, with deep stacks, comes to a tenth of it.
const HEAVIEST: u64 = 256 << 20;
const MOST_VALUES: usize = 4 << 20;
/// About what a value takes beside its text.
const OVERHEAD: u64 = 8;
const DAMAGED: &str = "it is damaged or cut short";

enum Content<'a> {
    Nothing,
    Truth(bool),
    Integer(i64),
    Real(f64),
    Text(&'a str),
    List(Vec<usize>),
    /// Keys and values in turn.
    Dictionary(Vec<usize>),
}

struct Value<'a> {
    content: Content<'a>,
    weight: u64,
    depth: u32,
    /// What holds it has been weighed, so it may not grow.
    is_held: bool,
}

#[derive(Default)]
struct Machine<'a> {
    unread: &'a [u8],
    values: Vec<Value<'a>>,
    stack: Vec<usize>,
    marks: Vec<usize>,
    memo: HashMap<u64, usize>,
}

pub fn to_json(bytes: &[u8]) -> Result<Vec<u8>, &'static str> {
    let mut machine = Machine { unread: bytes, ..Machine::default() };
    while machine.step()? {
        if machine.values.len() + machine.stack.len() + machine.marks.len() + machine.memo.len() > MOST_VALUES {
            return Err("it holds millions of values");
        }
    }
    serde_json::to_vec(&At(&machine.values, machine.top()?)).map_err(|_| DAMAGED)
}

impl<'a> Machine<'a> {
    /// Whether there is more.
    fn step(&mut self) -> Result<bool, &'static str> {
        let code = self.number(1)? as u8;
        let content = match code {
            b'N' => Content::Nothing,
            0x88 | 0x89 => Content::Truth(code == 0x88),
            b'K' => Content::Integer(self.number(1)? as i64),
            b'M' => Content::Integer(self.number(2)? as i64),
            b'J' => Content::Integer(i64::from(self.number(4)? as i32)),
            // Times and ids, none of them negative.
            0x8a => Content::Integer(self.number(1).and_then(|length| self.number(length as usize))? as i64),
            b'G' => Content::Real(f64::from_bits(self.number(8)?.swap_bytes())),
            b'X' | 0x8c => {
                let length = self.number(if code == b'X' { 4 } else { 1 })?;
                Content::Text(str::from_utf8(self.bytes(length as usize)?).map_err(|_| DAMAGED)?)
            }
            b']' | b')' => Content::List(Vec::new()),
            b'}' => Content::Dictionary(Vec::new()),
            b'.' => return Ok(false),
            _ => return self.arrange(code).map(|()| true),
        };
        self.push(content);
        Ok(true)
    }

    fn arrange(&mut self, code: u8) -> Result<(), &'static str> {
        match code {
            // The protocol, and the length of a frame.
            0x80 => drop(self.bytes(1)?),
            0x95 => drop(self.bytes(8)?),
            b'(' => self.marks.push(self.stack.len()),
            // Remembering a value, and referring to it.
            b'q' | b'r' | 0x94 => {
                let key =
                    if code == 0x94 { self.memo.len() as u64 } else { self.number(if code == b'q' { 1 } else { 4 })? };
                self.memo.insert(key, self.top()?);
            }
            b'h' | b'j' => {
                let key = self.number(if code == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&key).ok_or(DAMAGED)?);
            }
            // Filling a list or a dictionary, and making a tuple.
            b'a' => self.fill(Some(1), false)?,
            b's' => self.fill(Some(2), false)?,
            b'e' | b'u' => self.fill(None, false)?,
            b't' => self.fill(None, true)?,
            0x85..=0x87 => self.fill(Some(usize::from(code - 0x84)), true)?,
            _ => return Err("it holds more than plain data, or is damaged"),
        }
        Ok(())
    }

    fn bytes(&mut self, count: usize) -> Result<&'a [u8], &'static str> {
        self.unread.split_off(..count).ok_or(DAMAGED)
    }

    /// Little-endian.
    fn number(&mut self, width: usize) -> Result<u64, &'static str> {
        Ok(self.bytes(width)?.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte)))
    }

    fn top(&self) -> Result<usize, &'static str> {
        self.stack.last().copied().ok_or(DAMAGED)
    }

    fn push(&mut self, content: Content<'a>) {
        let weight = OVERHEAD + if let Content::Text(text) = content { text.len() as u64 } else { 0 };
        self.stack.push(self.values.len());
        self.values.push(Value { content, weight, depth: 0, is_held: false });
    }

    /// Moves the last `count` values, or those since the mark, into the one before them or into a new list.
    fn fill(&mut self, count: Option<usize>, is_new: bool) -> Result<(), &'static str> {
        let from = count.map_or_else(|| self.marks.pop(), |count| self.stack.len().checked_sub(count));
        let items = self.stack.split_off(from.filter(|from| *from <= self.stack.len()).ok_or(DAMAGED)?);
        if is_new {
            self.push(Content::List(Vec::new()));
        }
        let top = self.top()?;
        for item in items {
            self.values[item].is_held = true;
            let Value { weight, depth, .. } = self.values[item];
            let container = &mut self.values[top];
            (container.weight, container.depth) = (container.weight + weight, container.depth.max(depth + 1));
            if container.is_held || container.depth > DEEPEST || container.weight > HEAVIEST {
                return Err("it would unpack to over 256 MiB, or is nested too deeply");
            }
            let (Content::List(held) | Content::Dictionary(held)) = &mut container.content else { return Err(DAMAGED) };
            held.push(item);
        }
        Ok(())
    }
}

struct At<'a>(&'a [Value<'a>], usize);

impl Serialize for At<'_> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        let at = |index: &usize| At(self.0, *index);
        match &self.0[self.1].content {
            Content::Nothing => json.serialize_unit(),
            Content::Truth(truth) => json.serialize_bool(*truth),
            Content::Integer(number) => json.serialize_i64(*number),
            Content::Real(number) => json.serialize_f64(*number),
            Content::Text(text) => json.serialize_str(text),
            Content::List(items) => json.collect_seq(items.iter().map(at)),
            Content::Dictionary(items) => match items.as_chunks() {
                (pairs, []) => json.collect_map(pairs.iter().map(|[key, value]| (at(key), at(value)))),
                _ => Err(S::Error::custom(DAMAGED)),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `frame = {"line": 70000}; {"a": [frame, frame], "b": ("line", -1, None, 0.5)}`, in protocol 2.
    const SHARED: &[u8] = b"\x80\x02}q\x00(X\x01\0\0\0aq\x01]q\x02(}q\x03X\x04\0\0\0lineq\x04Jp\x11\x01\0sh\x03e\
                            X\x01\0\0\0b(h\x04J\xff\xff\xff\xffNG?\xe0\0\0\0\0\0\0tu.";

    #[test]
    fn shared_values_are_written_out() {
        let json = String::from_utf8(to_json(SHARED).unwrap()).unwrap();
        assert_eq!(json, r#"{"a":[{"line":70000},{"line":70000}],"b":["line",-1,null,0.5]}"#);
    }

    #[test]
    fn a_list_that_holds_itself_is_refused() {
        assert!(to_json(b"\x80\x02]q\x00h\x00a.").unwrap_err().contains("nested"));
    }

    #[test]
    fn damage_gives_an_error_or_json() {
        let mut random = fastrand::Rng::with_seed(18);
        for _ in 0..20_000 {
            let mut bytes = SHARED.to_vec();
            (0..random.usize(1..4))
                .for_each(|_| bytes[random.usize(..SHARED.len())] = SHARED[random.usize(..SHARED.len())]);
            if let Ok(json) = to_json(&bytes) {
                serde_json::from_slice::<serde_json::Value>(&json).unwrap();
            }
        }
        assert!((0..SHARED.len()).all(|length| to_json(&SHARED[..length]).is_err()));
    }
}
