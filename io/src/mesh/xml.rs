//! An XML document as a tree, whose texts stay in the file's bytes.

use halogrid_comm::Result;
use quick_xml::events::{BytesStart, Event};

use super::Scanner;
use super::scanner::text;

const MAX_DEPTH: usize = 64;

/// An element. Its name and those of its attributes match in any letter case.
#[derive(Default)]
pub(super) struct Node<'a> {
    name: Vec<u8>,
    attributes: Vec<[Vec<u8>; 2]>,
    /// The first stretch between tags that is not blank, still escaped. For VTK's `AppendedData`, which is not XML, it
    /// is the rest of the file.
    pub(super) text: &'a [u8],
    pub(super) children: Vec<Node<'a>>,
    /// Its place in the file.
    pub(super) byte: usize,
}

impl<'a> Node<'a> {
    /// The root element.
    pub(super) fn parse(scanner: &Scanner<'a>) -> Result<Self> {
        let bytes = scanner.rest();
        let (mut reader, mut open) = (quick_xml::Reader::from_reader(bytes), vec![Self::default()]);
        let mut after_tag = 0;
        loop {
            let before = reader.buffer_position() as usize;
            let event = reader.read_event();
            let byte = reader.buffer_position() as usize;
            let fault = |cause: &str| scanner.error_at(byte, format!("{cause}; copy or save the file again"));
            let event = event.map_err(|error| fault(&error.to_string()))?;
            if matches!(event, Event::Text(_) | Event::GeneralRef(_)) {
                continue;
            }
            if let Some(node) = open.last_mut().filter(|node| node.text.is_empty()) {
                node.text = bytes.get(after_tag..before).unwrap_or_default().trim_ascii();
            }
            after_tag = byte;
            match event {
                Event::Start(_) if open.len() > MAX_DEPTH => return Err(fault("its elements are nested too deep")),
                Event::Start(tag) if tag.name().0 == b"AppendedData" => {
                    open.push(Self { text: &bytes[byte..], ..Self::new(&tag, byte) });
                    break;
                }
                Event::Start(tag) => open.push(Self::new(&tag, byte)),
                Event::Empty(tag) => {
                    open.push(Self::new(&tag, byte));
                    close_last(&mut open);
                }
                Event::End(_) => close_last(&mut open),
                Event::Eof if open.len() > 1 => return Err(fault("the file ends within an element")),
                Event::Eof => break,
                _ => {}
            }
        }
        (1..open.len()).for_each(|_| close_last(&mut open));
        Ok(open.into_iter().flat_map(|document| document.children).next().unwrap_or_default())
    }

    fn new(tag: &BytesStart, byte: usize) -> Self {
        let mut attributes = tag.attributes();
        let attributes = attributes.with_checks(false).map_while(|pair| pair.ok());
        let attributes = attributes.map(|pair| [pair.key.0.into(), pair.value.into()]).collect();
        Self { name: tag.name().0.into(), attributes, byte, ..Self::default() }
    }

    pub(super) fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name.as_bytes())
    }

    /// The value of an attribute, which is empty if there is none.
    pub(super) fn get(&self, key: &str) -> &[u8] {
        let found = self.attributes.iter().find(|[own, _]| own.eq_ignore_ascii_case(key.as_bytes()));
        found.map_or(&[], |[_, value]| value.trim_ascii())
    }

    /// Whether an attribute has this value, in any letter case.
    pub(super) fn has(&self, key: &str, value: &str) -> bool {
        self.get(key).eq_ignore_ascii_case(value.as_bytes())
    }

    pub(super) fn count(&self, key: &str) -> Option<usize> {
        str::from_utf8(self.get(key)).ok()?.parse().ok()
    }

    /// The children with this name.
    pub(super) fn all(&self, name: &'static str) -> impl DoubleEndedIterator<Item = &Self> {
        self.children.iter().filter(move |child| child.is(name))
    }
}

fn close_last(open: &mut Vec<Node>) {
    if let [.., parent, last] = &mut open[..] {
        parent.children.push(std::mem::take(last));
        open.pop();
    }
}

/// A name or a path, with XML's entities replaced.
pub(super) fn unescaped(bytes: &[u8]) -> String {
    let text = text(bytes);
    quick_xml::escape::unescape(&text).map_or_else(|_| text.clone(), Into::into)
}
