//! From text to a formula, by recursive descent.

use std::f64::consts::{E, PI};
use std::fmt::Display;

use halogrid_comm::{Error, Result, ensure_input};

use super::graph::{Binary, Graph, Id, Node, Unary};
use super::{Formula, TIME, VARIABLES};

const MAX_CHARACTERS: usize = 10_000;
const MAX_DEPTH: usize = 100;

const CONSTANTS: [(&str, f64); 2] = [("pi", PI), ("e", E)];

#[derive(Clone, Copy)]
enum Function {
    Unary(Unary),
    Binary(Binary),
    Min,
    Max,
    If,
}

const FUNCTIONS: [(&str, Function); 23] = [
    ("sin", Function::Unary(Unary::Sin)),
    ("cos", Function::Unary(Unary::Cos)),
    ("tan", Function::Unary(Unary::Tan)),
    ("asin", Function::Unary(Unary::Asin)),
    ("acos", Function::Unary(Unary::Acos)),
    ("atan", Function::Unary(Unary::Atan)),
    ("sinh", Function::Unary(Unary::Sinh)),
    ("cosh", Function::Unary(Unary::Cosh)),
    ("tanh", Function::Unary(Unary::Tanh)),
    ("exp", Function::Unary(Unary::Exp)),
    ("log", Function::Unary(Unary::Log)),
    ("ln", Function::Unary(Unary::Log)),
    ("log10", Function::Unary(Unary::Log10)),
    ("sqrt", Function::Unary(Unary::Sqrt)),
    ("abs", Function::Unary(Unary::Abs)),
    ("sign", Function::Unary(Unary::Sign)),
    ("floor", Function::Unary(Unary::Floor)),
    ("ceil", Function::Unary(Unary::Ceil)),
    ("atan2", Function::Binary(Binary::Atan2)),
    ("pow", Function::Binary(Binary::Pow)),
    ("min", Function::Min),
    ("max", Function::Max),
    ("if", Function::If),
];

/// Each spelling with its operator, and whether that takes the operands in reverse.
const COMPARISONS: [(&str, (Binary, bool)); 6] = [
    ("<=", (Binary::AtMost, false)),
    (">=", (Binary::AtMost, true)),
    ("<", (Binary::Less, false)),
    (">", (Binary::Less, true)),
    ("==", (Binary::Equal, false)),
    ("!=", (Binary::Unequal, false)),
];

/// Named formulas. Where they are given, even none, the time is known too.
type Parameters<'a> = Option<&'a [(String, Formula)]>;

fn built_in() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|entry| entry.0).chain(CONSTANTS.map(|entry| entry.0))
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

pub(super) fn is_free(name: &str) -> bool {
    let is_taken = built_in().chain(VARIABLES).chain(["t", "and", "or"]).any(|taken| taken == name);
    name.starts_with(char::is_alphabetic) && name.chars().all(is_in_name) && !is_taken
}

pub(super) fn formula(text: &str, parameters: Parameters) -> Result<Formula> {
    let characters = text.chars().count();
    ensure_input!(
        characters <= MAX_CHARACTERS,
        "the formula has {characters} characters, more than the limit of {MAX_CHARACTERS}"
    );
    let lowercase = text.to_ascii_lowercase();
    let mut parser = Parser { text, parameters, rest: lowercase.trim_start(), depth: 0, graph: Graph::default() };
    let result = parser.disjunction()?;
    if !parser.rest.is_empty() {
        return Err(parser.expected("an operator or the end"));
    }
    Ok(parser.graph.finish(result))
}

struct Parser<'a> {
    text: &'a str,
    parameters: Parameters<'a>,
    /// What is left, in lower case and from its first visible character.
    rest: &'a str,
    depth: usize,
    graph: Graph,
}

impl<'a> Parser<'a> {
    fn disjunction(&mut self) -> Result<Id> {
        self.chain(&[("or", Binary::Or), ("||", Binary::Or)], Self::conjunction)
    }

    fn conjunction(&mut self) -> Result<Id> {
        self.chain(&[("and", Binary::And), ("&&", Binary::And)], Self::comparison)
    }

    fn comparison(&mut self) -> Result<Id> {
        let (mut left, mut all) = (self.sum()?, None);
        while let Some((operator, is_reversed)) = self.accept_one_of(&COMPARISONS) {
            let right = self.sum()?;
            let (a, b) = if is_reversed { (right, left) } else { (left, right) };
            let holds = self.graph.binary(operator, a, b);
            all = Some(all.map_or(holds, |all| self.graph.binary(Binary::And, all, holds)));
            left = right;
        }
        Ok(all.unwrap_or(left))
    }

    fn sum(&mut self) -> Result<Id> {
        self.chain(&[("+", Binary::Add), ("-", Binary::Sub)], Self::product)
    }

    fn product(&mut self) -> Result<Id> {
        self.chain(&[("*", Binary::Mul), ("/", Binary::Div)], Self::signed)
    }

    /// Operands joined by left-associative operators.
    fn chain(&mut self, operators: &[(&str, Binary)], operand: fn(&mut Self) -> Result<Id>) -> Result<Id> {
        let mut left = operand(self)?;
        while let Some(operator) = self.accept_one_of(operators) {
            let right = operand(self)?;
            left = self.graph.binary(operator, left, right);
        }
        Ok(left)
    }

    /// Every recursion passes through here.
    fn signed(&mut self) -> Result<Id> {
        if self.depth > MAX_DEPTH {
            return Err(self.error(format!("it is nested more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let result = if self.accept("-") {
            self.signed().map(|operand| self.graph.negated(operand))
        } else if self.accept("+") {
            self.signed()
        } else {
            self.power()
        };
        self.depth -= 1;
        result
    }

    fn power(&mut self) -> Result<Id> {
        let base = self.atom()?;
        if !(self.accept("^") || self.accept("**")) {
            return Ok(base);
        }
        let exponent = self.signed()?;
        Ok(self.graph.binary(Binary::Pow, base, exponent))
    }

    fn atom(&mut self) -> Result<Id> {
        if self.accept("(") {
            let inner = self.disjunction()?;
            return self.expect(")").map(|()| inner);
        }
        match self.rest.chars().next() {
            Some('0'..='9' | '.') => self.number(),
            Some(first) if first.is_alphabetic() => self.name(),
            _ => Err(self.expected("a number, a name or `(`")),
        }
    }

    fn number(&mut self) -> Result<Id> {
        let is_digit = |c: char| c.is_ascii_digit() || c == '.';
        let mut after = self.rest.trim_start_matches(is_digit);
        if let Some(exponent) = after.strip_prefix('e') {
            let digits = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
            if digits.starts_with(is_digit) {
                after = digits.trim_start_matches(is_digit);
            }
        }
        let word = &self.rest[..self.rest.len() - after.len()];
        let value = word.parse().ok().filter(|value: &f64| value.is_finite());
        let value = value.ok_or_else(|| self.error(format!("`{word}` is not a finite number")))?;
        self.accept(word);
        Ok(self.graph.number(value))
    }

    fn name(&mut self) -> Result<Id> {
        let name = self.word();
        let as_typed = &self.text[self.text.len() - self.rest.len()..][..name.len()];
        if let Some((_, value)) = self.parameters.into_iter().flatten().find(|(own, _)| own == as_typed) {
            if self.graph.nodes.len() > MAX_CHARACTERS {
                return Err(self.error(format!("with its parameters it has more than {MAX_CHARACTERS} operations")));
            }
            self.accept(name);
            Ok(self.graph.import(value))
        } else if let Some(function) = self.accept_one_of(&FUNCTIONS) {
            self.call(name, function)
        } else if let Some(value) = self.accept_one_of(&CONSTANTS) {
            Ok(self.graph.number(value))
        } else if let Some(variable) = VARIABLES.iter().position(|name| self.accept(name)) {
            Ok(self.graph.insert(Node::Variable(variable)))
        } else if self.parameters.is_some() && as_typed == "t" && self.accept(name) {
            Ok(self.graph.insert(Node::Variable(TIME)))
        } else {
            Err(self.error(format!("`{as_typed}` is unknown; {}", advice(name, self.parameters))))
        }
    }

    fn call(&mut self, name: &str, function: Function) -> Result<Id> {
        self.expect("(")?;
        let mut arguments = vec![self.disjunction()?];
        while self.accept(",") {
            arguments.push(self.disjunction()?);
        }
        let graph = &mut self.graph;
        let result = match (function, &arguments[..]) {
            (Function::Unary(function), &[a]) => Ok(graph.unary(function, a)),
            (Function::Binary(operator), &[a, b]) => Ok(graph.binary(operator, a, b)),
            (Function::Min, &[a, b]) | (Function::Max, &[b, a]) => {
                let is_ascending = graph.binary(Binary::Less, arguments[0], arguments[1]);
                Ok(graph.select(is_ascending, a, b))
            }
            (Function::If, &[test, a, b]) => Ok(graph.select(test, a, b)),
            (Function::Unary(_), _) => Err("1 value"),
            (Function::If, _) => Err("a condition and 2 values"),
            _ => Err("2 values"),
        };
        let result =
            result.map_err(|needed| self.error(format!("`{name}` takes {needed}, not {}", arguments.len())))?;
        self.expect(")").map(|()| result)
    }

    /// The name that comes next, or nothing.
    fn word(&self) -> &'a str {
        self.rest.split(|c| !is_in_name(c)).next().unwrap_or_default()
    }

    /// Steps over `token` if it comes next. A name must match as a whole.
    fn accept(&mut self, token: &str) -> bool {
        let is_name = token.starts_with(char::is_alphabetic);
        let after = self.rest.strip_prefix(token).filter(|_| !is_name || self.word() == token);
        after.map(|after| self.rest = after.trim_start()).is_some()
    }

    fn accept_one_of<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        table.iter().find(|(token, _)| self.accept(token)).map(|&(_, meaning)| meaning)
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.accept(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn expected(&self, what: &str) -> Error {
        let Some(found) = self.rest.chars().next() else {
            return self.error(format!("it ends where {what} should come"));
        };
        let hint = match found {
            ',' => "; decimals take a point, as in 1.5",
            '=' => "; give only the right-hand side, and compare with `==`",
            _ if what != "`(`" && (found == '(' || found.is_alphanumeric()) => "; a product needs its `*`",
            _ => "",
        };
        self.error(format!("`{found}` stands where {what} should come{hint}"))
    }

    /// An error at the next character, which a caret marks in an excerpt.
    fn error(&self, message: impl Display) -> Error {
        const CONTEXT: usize = 40;
        let before = self.text.chars().count() - self.rest.chars().count();
        let shown = before.min(CONTEXT);
        let excerpt = self.text.chars().skip(before - shown).take(shown + CONTEXT);
        let excerpt: String = excerpt.map(|c| if c.is_whitespace() { ' ' } else { c }).collect();
        Error::Input(format!("column {} of the formula: {message}\n    {excerpt}\n    {:shown$}^", before + 1, ""))
    }
}

/// The nearest known name, if one is near.
fn advice(unknown: &str, parameters: Parameters) -> String {
    let own = || parameters.into_iter().flatten().map(|(name, _)| name.as_str());
    let names = own().chain(built_in().map(|name| name as &str));
    let distances = names.map(|name| (strsim::osa_distance(unknown, &name.to_ascii_lowercase()), name));
    match distances.min_by_key(|&(distance, _)| distance) {
        Some((distance, name)) if 2 * distance < unknown.len() => format!("did you mean `{name}`?"),
        _ => {
            let variables = Vec::from_iter(VARIABLES.into_iter().chain(parameters.map(|_| "t")).chain(own()));
            format!("the variables are {}, and a product needs its `*`", variables.join(", "))
        }
    }
}
