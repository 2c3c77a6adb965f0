//! TOML into a document, one token at a time.
//!
//! A general parser holds every token and a tree of the whole file, which for 1 MiB of input can take more memory
//! than the box has. This one leaves tokens, strings and numbers to `toml_parser` and follows only the nesting that
//! the known tables have.

use alloc::borrow::Cow;
use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;

use ringfence_types::heap;
use toml_parser::decoder::{IntegerRadix, ScalarKind};
use toml_parser::lexer::TokenKind as Kind;
use toml_parser::{ParseError, Raw, Source, Span};

use crate::document::{Document, Entry, MAX_ITEMS, MAX_LIST_ITEMS, PLAIN, Section, Value};
use crate::error::{Error, Place, Quoted, no_room};
use crate::sets;

const CURLY_QUOTES: [char; 5] = ['“', '”', '„', '‘', '’'];
const CURLY_ADVICE: &str = "has curly quotes; use straight ones (\")";
/// A whole list of words this long fits in the heap's spare bytes.
const SHORT_WORD_BYTES: usize = 128;

/// Returns how many bytes of `text` are not the entries of sets.
pub(crate) fn read<'t>(text: &'t str, document: &mut Document<'t>) -> Result<usize, Error> {
    let mut reader = Reader { rest: text, line: 1, items: 0, entries_len: 0, document };
    let mut section = &PLAIN;
    loop {
        reader.skip_blank_lines();
        match reader.peek() {
            Kind::Eof => return Ok(text.len() - reader.entries_len),
            Kind::LeftSquareBracket => section = reader.header()?,
            _ => reader.assignment(section)?,
        }
        if !matches!(reader.peek(), Kind::Newline | Kind::Eof) {
            return Err(reader.expected("the end of the line"));
        }
    }
}

struct Reader<'t, 'd> {
    /// What has not been read yet.
    rest: &'t str,
    line: usize,
    /// The items of all lists so far.
    items: usize,
    /// The bytes of all sets' entries so far.
    entries_len: usize,
    document: &'d mut Document<'t>,
}

impl<'t> Reader<'t, '_> {
    fn place(&self) -> Place<'t> {
        Place::Line(self.line)
    }

    /// The kind and length of the token that comes next.
    fn token(&self) -> (Kind, usize) {
        let token = Source::new(self.rest).lex().next();
        token.map_or((Kind::Eof, 0), |token| (token.kind(), token.span().end()))
    }

    /// Skips spaces and a comment, and gives the kind of the next token.
    fn peek(&mut self) -> Kind {
        // Any space will do, since text copied from a web page often has no-break ones.
        self.rest = self.rest.trim_start_matches(|c: char| c.is_whitespace() && c != '\n');
        if let (Kind::Comment, length) = self.token() {
            self.rest = &self.rest[length..];
        }
        self.token().0
    }

    fn advance(&mut self) {
        self.rest = &self.rest[self.token().1..];
    }

    fn eat(&mut self, kind: Kind) -> bool {
        let is_next = self.peek() == kind;
        if is_next {
            self.advance();
        }
        is_next
    }

    fn expect(&mut self, kind: Kind) -> Result<(), Error> {
        if self.eat(kind) { Ok(()) } else { Err(self.expected(kind.description())) }
    }

    fn expected(&self, what: &str) -> Error {
        self.place().error(match self.rest.lines().next() {
            None => format!("expected {what}, but the file ends"),
            Some("") => format!("expected {what}, but the line ends"),
            Some(rest) => format!("expected {what}, but found {}", Quoted(rest)),
        })
    }

    fn skip_blank_lines(&mut self) {
        while self.eat(Kind::Newline) {
            self.line += 1;
        }
    }

    /// The next string or bare word. With `dotted`, a bare word runs on across dots.
    fn word(&mut self, what: &str, dotted: bool) -> Result<Raw<'t>, Error> {
        let kind = self.peek();
        if kind != Kind::Atom && kind.encoding().is_none() {
            return Err(self.expected(what));
        }
        let start = self.rest;
        self.advance();
        while dotted && kind == Kind::Atom && matches!(self.token().0, Kind::Atom | Kind::Dot) {
            self.advance();
        }
        let text = start[..start.len() - self.rest.len()].trim_end();
        if text.len() > SHORT_WORD_BYTES {
            // Decoding may copy it into a string that grows by doubling, and copy that again.
            heap::check([text.len(), 2 * text.len(), 2 * text.len()]).map_err(no_room)?;
        }
        Ok(Raw::new_unchecked(text, kind.encoding(), Span::default()))
    }

    fn key(&mut self, what: &str) -> Result<Cow<'t, str>, Error> {
        let raw = self.word(what, false)?;
        let (mut key, mut mistake) = (Cow::Borrowed(""), None::<ParseError>);
        raw.decode_key(&mut key, &mut mistake);
        if mistake.is_some() && raw.as_str().contains(CURLY_QUOTES) {
            return Err(self
                .place()
                .error(format_args!("{} {CURLY_ADVICE}", Quoted(raw.as_str()))));
        }
        if mistake.is_some() {
            let form = "write `key = value`, and start a comment with `#`";
            return Err(self
                .place()
                .error(format_args!("{} is not {what}; {form}", Quoted(raw.as_str()))));
        }
        Ok(key)
    }

    fn header(&mut self) -> Result<&'static Section, Error> {
        self.expect(Kind::LeftSquareBracket)?;
        let is_list = self.eat(Kind::LeftSquareBracket);
        let section = Section::find(&self.key("a table's name")?, self.place())?;
        if is_list != section.is_list() {
            return Err(self.wrong_form(section));
        }
        self.expect(Kind::RightSquareBracket)?;
        if is_list {
            self.expect(Kind::RightSquareBracket)?;
        }
        self.document.open(section, self.place())?;
        Ok(section)
    }

    fn wrong_form(&self, section: &Section) -> Error {
        let (header, key) = (section.header(), section.keys[0]);
        self.place().error(format_args!(
            "write `{header}` on a line of its own, and `{key} = ...` below it"
        ))
    }

    fn assignment(&mut self, section: &'static Section) -> Result<(), Error> {
        let word = self.key("a key")?;
        if let Some(inner) = Section::named(&word).filter(|_| section.name.is_empty()) {
            return self.table_without_header(inner);
        }
        let place = self.place();
        if self.peek() == Kind::Dot {
            Section::find(&word, place)?;
            return Err(place.error("a dotted key belongs above the first table"));
        }
        let key = section.key(&word, place)?;
        self.expect(Kind::Equals)?;
        let value = self.value(section, key)?;
        let table = self.document.latest(section, place);
        if let Some(earlier) = table.get(key) {
            return Err(
                place.error(format_args!("`{key}` is already set at {}; keep one", earlier.place))
            );
        }
        table.set(Entry { key, value, place });
        Ok(())
    }

    /// What follows the name in `name.key = value`, `name = { .. }` or `name = [{ .. }, ..]`.
    fn table_without_header(&mut self, section: &'static Section) -> Result<(), Error> {
        if !section.is_list() && self.eat(Kind::Dot) {
            return self.assignment(section);
        }
        if !self.eat(Kind::Equals) || section.is_list() != self.eat(Kind::LeftSquareBracket) {
            return Err(self.wrong_form(section));
        }
        if section.is_list() {
            self.sequence(Kind::RightSquareBracket, |reader| reader.inline_table(section))
        } else {
            self.inline_table(section)
        }
    }

    fn inline_table(&mut self, section: &'static Section) -> Result<(), Error> {
        if !self.eat(Kind::LeftCurlyBracket) {
            return Err(self.wrong_form(section));
        }
        self.document.open(section, self.place())?;
        self.sequence(Kind::RightCurlyBracket, |reader| reader.assignment(section))
    }

    /// Items between commas, up to and including `close`.
    fn sequence(
        &mut self,
        close: Kind,
        mut item: impl FnMut(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.skip_blank_lines();
        while !self.eat(close) {
            item(self)?;
            let item_line = self.line;
            self.skip_blank_lines();
            if !self.eat(Kind::Comma) && self.peek() != close {
                self.line = item_line;
                return Err(self.expected(&format!("`,` or {}", close.description())));
            }
            self.skip_blank_lines();
        }
        Ok(())
    }

    fn value(&mut self, section: &Section, key: &str) -> Result<Value<'t>, Error> {
        if !self.eat(Kind::LeftSquareBracket) {
            return self.scalar().map(Value::One);
        }
        if key == "entries" {
            return self.addresses();
        }
        if !section.takes_list(key) {
            return Err(self.place().error(format_args!("`{key}` takes one value, not a list")));
        }
        let mut items = Vec::new();
        self.sequence(Kind::RightSquareBracket, |reader| {
            reader.items += 1;
            if items.len() == MAX_LIST_ITEMS || reader.items > MAX_ITEMS {
                return Err(reader.place().error(format_args!(
                    "a list holds at most {MAX_LIST_ITEMS} items, and all lists {MAX_ITEMS}; put \
                     addresses in a [[set]]"
                )));
            }
            heap::push(&mut items, reader.scalar()?).map_err(no_room)
        })?;
        Ok(Value::List(items))
    }

    fn addresses(&mut self) -> Result<Value<'t>, Error> {
        let (mut builder, before) = (sets::Builder::default(), self.rest.len());
        self.sequence(Kind::RightSquareBracket, |reader| {
            builder.add(reader.scalar()?.trim()).map_err(|cause| reader.place().error(cause))
        })?;
        self.entries_len += before - self.rest.len();
        Ok(Value::Addresses(Arc::new(builder.finish())))
    }

    /// A string, number or boolean, as the text that the command line would give for it.
    fn scalar(&mut self) -> Result<Cow<'t, str>, Error> {
        let raw = self.word("a value", true)?;
        let (mut text, mut mistake) = (Cow::Borrowed(""), None::<ParseError>);
        let kind = raw.decode_scalar(&mut text, &mut mistake);
        if mistake.is_some() || kind == ScalarKind::DateTime {
            return Err(self.bad_scalar(raw.as_str()));
        }
        // After a curly closing quote the string runs on to the opening quote of the next one.
        let runs_on = self.rest.starts_with(|c: char| !c.is_whitespace() && !",]}#".contains(c));
        if runs_on && text.contains(CURLY_QUOTES) {
            return Err(self
                .place()
                .error(format_args!("{} {CURLY_ADVICE}", Quoted(raw.as_str()))));
        }
        self.line += raw.as_str().matches('\n').count();
        Ok(match kind {
            ScalarKind::Integer(IntegerRadix::Hex) => format!("0x{text}").into(),
            ScalarKind::Integer(IntegerRadix::Oct) => format!("0o{text}").into(),
            ScalarKind::Integer(IntegerRadix::Bin) => format!("0b{text}").into(),
            _ => text,
        })
    }

    fn bad_scalar(&self, written: &str) -> Error {
        let cause = match written.chars().next() {
            Some(quote @ ('"' | '\'')) if !written[1..].ends_with(quote) => {
                if written.contains(CURLY_QUOTES) {
                    CURLY_ADVICE
                } else {
                    "lacks its closing quote"
                }
            }
            Some('"' | '\'') => {
                "has a control character or a bad escape; write a backslash as \\\\"
            }
            _ if written.contains(CURLY_QUOTES) => CURLY_ADVICE,
            _ if matches!(written, "True" | "TRUE" | "False" | "FALSE") => "must be in lower case",
            _ => "is not a number, true or false; put text in double quotes",
        };
        self.place().error(format_args!("{} {cause}", Quoted(written)))
    }
}
