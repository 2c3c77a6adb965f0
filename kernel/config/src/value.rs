//! From the text of one key to its value.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::Display;
use core::ops::RangeInclusive;

use ringfence_types::MacAddress;

use crate::document::{Entry, MAX_LIST_ITEMS, Table, Value};
use crate::error::{Error, Quoted, advice};
use crate::{Console, address};

const MAX_NAME_CHARACTERS: usize = 64;

const FLAGS: &[(&str, bool)] = &[
    ("true", true),
    ("false", false),
    ("on", true),
    ("off", false),
    ("yes", true),
    ("no", false),
    ("1", true),
    ("0", false),
];

/// The PC's UARTs, by their Linux names.
pub(crate) const UARTS: [(&str, u16); 4] =
    [("ttyS0", 0x3f8), ("ttyS1", 0x2f8), ("ttyS2", 0x3e8), ("ttyS3", 0x2e8)];
/// A 16550 divides this rate to get the others.
const FULL_BAUD: u32 = 115_200;
const MIN_BAUD: u32 = 300;

impl<'t> Table<'t> {
    /// The value of a key, if it is set.
    pub fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Entry<'t>) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        self.get(key).map(read).transpose()
    }
}

impl Entry<'_> {
    pub fn invalid(&self, advice: impl Display) -> Error {
        self.invalid_item(self.text(), &advice)
    }

    pub fn invalid_item(&self, item: &str, advice: &dyn Display) -> Error {
        self.place.error(format_args!("{} is not valid for `{}`; {advice}", Quoted(item), self.key))
    }

    /// The same key and place with another value, such as one item of its list.
    pub fn with_text<'a>(&'a self, text: &'a str) -> Entry<'a> {
        Entry { key: self.key, value: Value::One(text.into()), place: self.place }
    }

    /// The value of a key that takes no list.
    pub fn text(&self) -> &str {
        match &self.value {
            Value::One(text) => text.trim(),
            Value::List(_) | Value::Addresses(_) => "[...]",
        }
    }

    /// The items of a list, or of text with commas.
    pub fn items(&self) -> Vec<&str> {
        match &self.value {
            Value::One(text) => text.splitn(MAX_LIST_ITEMS, ',').map(str::trim).collect(),
            Value::List(items) => items.iter().map(|item| item.trim()).collect(),
            Value::Addresses(_) => Vec::new(),
        }
    }

    pub fn choice<T: Copy>(&self, words: &[(&str, T)]) -> Result<T, Error> {
        let text = self.text();
        lookup(words, text).ok_or_else(|| self.invalid(advice_from(words, text)))
    }

    pub fn flag(&self) -> Result<bool, Error> {
        lookup(FLAGS, self.text()).ok_or_else(|| self.invalid("use true or false"))
    }

    pub fn number<T: TryFrom<u64>>(&self, range: RangeInclusive<u64>) -> Result<T, Error> {
        self.word_or_number(&[], range)
    }

    /// A number in `range`, or a word that stands for one.
    pub fn word_or_number<T: TryFrom<u64>>(
        &self,
        words: &[(&str, u64)],
        range: RangeInclusive<u64>,
    ) -> Result<T, Error> {
        let text = self.text();
        let number = lookup(words, text).or(integer(text).filter(|number| range.contains(number)));
        number.and_then(|number| T::try_from(number).ok()).ok_or_else(|| {
            let numbers = format!("a whole number from {} to {}", range.start(), range.end());
            if words.is_empty() || integer(text).is_some() {
                self.invalid(format_args!("use {numbers}"))
            } else {
                self.invalid(format_args!("{} (or {numbers})", advice_from(words, text)))
            }
        })
    }

    pub fn power_of_two(&self, range: RangeInclusive<u64>) -> Result<usize, Error> {
        let (least, most) = range.into_inner();
        let number = integer(self.text());
        let nearest = number.unwrap_or(least).clamp(least, most).next_power_of_two();
        if number == Some(nearest) {
            return Ok(nearest as usize);
        }
        Err(self
            .invalid(format_args!("use a power of two from {least} to {most}, such as {nearest}")))
    }

    pub fn name(&self) -> Result<String, Error> {
        let text = self.text();
        let fits = (1..=MAX_NAME_CHARACTERS).contains(&text.chars().count());
        if !fits || text.contains(char::is_control) {
            let advice =
                format_args!("use 1 to {MAX_NAME_CHARACTERS} characters and no control characters");
            return Err(self.invalid(advice));
        }
        Ok(text.into())
    }

    pub fn mac(&self) -> Result<MacAddress, Error> {
        address::mac(self.text()).ok_or_else(|| self.invalid("write it like 00:1b:21:3c:4d:5e"))
    }

    /// Linux's forms: `ttyS1`, `ttyS1,115200n8` and `uart8250,io,0x2f8,115200`.
    pub fn console(&self) -> Result<Console, Error> {
        let words = [("auto", Console::Auto), ("tty0", Console::Auto), ("off", Console::Off)];
        if let Some(console) = lookup(&words, self.text()) {
            return Ok(console);
        }
        let items = self.items();
        let (io_port, options) = match items.as_slice() {
            ["uart" | "uart8250", "io", port, options @ ..] => {
                (integer(port).and_then(|port| u16::try_from(port).ok()), options)
            }
            [name, options @ ..] => (lookup(&UARTS, name), options),
            [] => (None, [].as_slice()),
        };
        let forms = "use auto, off, ttyS0 to ttyS3 or uart8250,io,PORT, as in ttyS1,115200";
        let io_port = io_port.ok_or_else(|| self.invalid(forms))?;
        let baud = match options {
            [] => Some(FULL_BAUD),
            [option] => {
                let digits =
                    ["n8r", "n8", "n"].iter().find_map(|framing| option.strip_suffix(framing));
                digits.unwrap_or(option).parse().ok()
            }
            _ => None,
        };
        let baud = baud.filter(|&baud| baud >= MIN_BAUD && FULL_BAUD.is_multiple_of(baud));
        let speeds = "use a speed such as 9600, 57600 or 115200, with 8 bits and no parity";
        Ok(Console::Serial { io_port, baud: baud.ok_or_else(|| self.invalid(speeds))? })
    }
}

pub(crate) fn lookup<T: Copy>(words: &[(&str, T)], text: &str) -> Option<T> {
    words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|&(_, value)| value)
}

pub(crate) fn advice_from<T>(words: &[(&str, T)], text: &str) -> String {
    advice(text, &words.iter().map(|&(word, _)| word).collect::<Vec<_>>())
}

pub(crate) fn integer(text: &str) -> Option<u64> {
    let radices = [("0x", 16), ("0X", 16), ("0o", 8), ("0b", 2)];
    let prefixed =
        radices.iter().find_map(|&(prefix, radix)| Some((text.strip_prefix(prefix)?, radix)));
    let (digits, radix) = prefixed.unwrap_or((text, 10));
    u64::from_str_radix(&digits.replace('_', ""), radix).ok()
}
