//! A kernel's parameters, read from its source, and the check of a launch against them.
//!
//! Parameter lists use macros, so this expands those. Where a macro is defined twice, the last definition counts.

use std::collections::HashMap;

use halogrid_comm::{Error, Result};

use crate::launch::Value;

/// How deep the macros of a parameter list may nest.
const DEEPEST_MACRO: usize = 16;

pub(crate) struct Signature {
    kernel: &'static str,
    parameters: Vec<Parameter>,
}

struct Parameter {
    name: String,
    /// The type of a number, or that of an array's scalars.
    scalar: String,
    is_array: bool,
    /// The least length of an array, as a sum of products. It is empty if none is declared.
    length: Vec<Vec<Factor>>,
}

enum Factor {
    Constant(u64),
    /// The argument at this position.
    Argument(usize),
}

struct Macro<'a> {
    parameters: Option<Vec<String>>,
    body: &'a str,
}

impl Signature {
    pub(crate) fn find(source: &str, kernel: &'static str) -> Result<Self> {
        let source = source.replace("\\\n", " ");
        let fault = |what: &str| Error::Input(format!("the kernel `{kernel}` {what}"));
        let heads = source.split("KERNEL ").skip(1).filter_map(|rest| rest.split_once('('));
        let mut heads = heads.filter(|(words, _)| words.split_whitespace().next_back() == Some(kernel));
        let (_, rest) = heads.next().ok_or_else(|| fault("is not in its file"))?;
        let head = tokens(rest.split('{').next().unwrap_or_default());
        let expanded = expand(&head, &macros(&source), 0).ok_or_else(|| fault("has macros that nest too deep"))?;
        let (declarations, _) = split_arguments(&expanded);

        let name_of = |declaration: &[String]| {
            declaration.iter().take_while(|token| *token != "LENGTH").last().cloned().unwrap_or_default()
        };
        let names = Vec::from_iter(declarations.iter().map(|declaration| name_of(declaration)));
        let factor = |tokens: &[String]| match tokens {
            [number] if number.starts_with(|c: char| c.is_ascii_digit()) => number.parse().ok().map(Factor::Constant),
            [name] => names.iter().position(|other| other == name).map(Factor::Argument),
            _ => None,
        };
        let parameter = |(declaration, name): (&&[String], &String)| {
            let mut length = Some(Vec::new());
            if let Some(at) = declaration.iter().position(|token| token == "LENGTH") {
                let terms = declaration.get(at + 2..declaration.len() - 1).unwrap_or_default().split(|t| t == "+");
                length = terms.map(|term| term.split(|token| token == "*").map(factor).collect()).collect();
            }
            Ok(Parameter {
                name: name.clone(),
                scalar: declaration.iter().find(|token| *token != "const").cloned().unwrap_or_default(),
                is_array: declaration.iter().take_while(|token| *token != name).any(|token| token == "*"),
                length: length.ok_or_else(|| {
                    fault(&format!("gives `{name}` a LENGTH that is no sum of products of numbers and parameters"))
                })?,
            })
        };
        Ok(Self { kernel, parameters: declarations.iter().zip(&names).map(parameter).collect::<Result<_>>()? })
    }

    pub(crate) fn check(&self, values: &[Value]) -> Result<()> {
        let fault = |what: String| Err(Error::Input(format!("the kernel `{}` {what}", self.kernel)));
        if values.len() != self.parameters.len() {
            return fault(format!("takes {} arguments, but got {}", self.parameters.len(), values.len()));
        }
        for (Parameter { name, scalar, is_array, length }, value) in self.parameters.iter().zip(values) {
            let fits = match value {
                Value::Number { scalar: given, .. } => !is_array && given == scalar,
                Value::Array { scalar: given, .. } => *is_array && given == scalar,
                Value::Null | Value::Results => *is_array,
            };
            if !fits {
                let kind = if *is_array { "an array of" } else { "one" };
                return fault(format!("takes {kind} {scalar} as `{name}`, but got {value}"));
            }
            let factor = |factor: &Factor| match *factor {
                Factor::Constant(number) => number,
                Factor::Argument(position) => values[position].bits(),
            };
            let products = length.iter().map(|product| product.iter().map(factor).fold(1, u64::saturating_mul));
            let needed = products.fold(0, u64::saturating_add);
            if matches!(value, Value::Array { length, .. } if (*length as u64) < needed) {
                return fault(format!("needs {needed} values in `{name}`, but got {value}"));
            }
        }
        Ok(())
    }
}

/// Words, and the single characters between them.
fn tokens(text: &str) -> Vec<String> {
    let is_in_word = |c: &u8| c.is_ascii_alphanumeric() || *c == b'_';
    let lines = text.lines().map(|line| line.split("//").next().unwrap_or_default().as_bytes());
    let all = lines.flat_map(|line| line.chunk_by(|a, b| is_in_word(a) && is_in_word(b) || [*a, *b] == *b"##"));
    all.filter(|token| !token[0].is_ascii_whitespace()).map(|token| String::from_utf8_lossy(token).into()).collect()
}

/// All but `LENGTH`, which means nothing to a compiler.
fn macros(source: &str) -> HashMap<&str, Macro<'_>> {
    let definitions = source.lines().filter_map(|line| line.strip_prefix("#define ")).map(|line| {
        let (name, rest) = line.split_at(line.find([' ', '(']).unwrap_or(line.len()));
        let Some((list, body)) = rest.strip_prefix('(').and_then(|rest| rest.split_once(')')) else {
            return (name, Macro { parameters: None, body: rest });
        };
        (name, Macro { parameters: Some(list.split(',').map(|name| name.trim().into()).collect()), body })
    });
    definitions.filter(|(name, _)| *name != "LENGTH").collect()
}

/// The arguments of a list whose opening parenthesis has been read, and the tokens after the list.
fn split_arguments(tokens: &[String]) -> (Vec<&[String]>, &[String]) {
    let (mut arguments, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, token) in tokens.iter().enumerate() {
        match token.as_str() {
            "(" => depth += 1,
            ")" if depth > 0 => depth -= 1,
            "," | ")" if depth == 0 => {
                arguments.push(&tokens[start..at]);
                start = at + 1;
                if token == ")" {
                    break;
                }
            }
            _ => {}
        }
    }
    (arguments, &tokens[start..])
}

/// `None` if the macros nest too deep.
fn expand(mut rest: &[String], macros: &HashMap<&str, Macro>, depth: usize) -> Option<Vec<String>> {
    let mut expanded = Vec::new();
    while let Some(token) = rest.split_off_first() {
        let Some(Macro { parameters, body }) = macros.get(token.as_str()) else {
            expanded.push(token.clone());
            continue;
        };
        let mut arguments = HashMap::new();
        if let Some(names) = parameters {
            let (given, after) = split_arguments(rest.get(1..)?);
            (arguments, rest) = (names.iter().zip(given).collect(), after);
        }
        let substitute = |token: &String| arguments.get(token).map_or(token.clone(), |given| given.join(" "));
        let substituted = Vec::from_iter(tokens(body).iter().map(substitute)).join(" ").replace(" ## ", "");
        if depth == DEEPEST_MACRO {
            return None;
        }
        expanded.extend(expand(&tokens(&substituted), macros, depth + 1)?);
    }
    Some(expanded)
}
