//! From text to nodes of a graph, by recursive descent.

use std::fmt::Display;

use halogrid_comm::{Error, Result, ensure_input};

use super::functions::{self, Checked, OTHERS, RESERVED};
use super::graph::Binary;
use super::scope::{Clock, Scope};
use super::tensor::Tensor;
use super::{Expression, Formula, VARIABLES};

const MAX_CHARACTERS: usize = 10_000;
const MAX_DEPTH: usize = 100;
/// The most operations that lowering an expression may ask for, with its definitions and its derivatives.
const MAX_WORK: usize = 1_000_000;

const CONSTANTS: [&str; 2] = ["pi", "e"];

/// Each spelling with its operator, and whether that takes the operands in reverse.
const COMPARISONS: [(&str, (Binary, bool)); 6] = [
    ("<=", (Binary::AtMost, false)),
    (">=", (Binary::AtMost, true)),
    ("<", (Binary::Less, false)),
    (">", (Binary::Less, true)),
    ("==", (Binary::Equal, false)),
    ("!=", (Binary::Unequal, false)),
];

fn reserved() -> impl Iterator<Item = &'static str> {
    RESERVED.iter().map(|entry| entry.0).chain(CONSTANTS)
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

pub(super) fn is_free(name: &str) -> bool {
    let is_taken = reserved().chain(VARIABLES).chain(["t", "and", "or"]).any(|taken| taken == name);
    name.starts_with(char::is_alphabetic) && name.chars().all(is_in_name) && !is_taken
}

/// A scalar in three dimensions.
pub(super) fn formula(text: &str, scope: Scope) -> Result<Formula> {
    let (expression, mut scope) = (text.into(), Scope { dimension: 3, ..scope });
    ensure_short(&expression)?;
    let result = tensor(&expression, &mut scope)?;
    ensure_input!(result.is_scalar(), "the formula as a whole: it is {result}, where a scalar should come");
    Ok(scope.graph.finish(result.entries[0]))
}

fn ensure_short(expression: &Expression) -> Result<()> {
    let (name, characters) = (expression.name.as_deref().unwrap_or("the formula"), expression.text.chars().count());
    ensure_input!(
        characters <= MAX_CHARACTERS,
        "{name} has {characters} characters, more than the limit of {MAX_CHARACTERS}"
    );
    Ok(())
}

/// The words of an expression that are neither components nor called.
pub(super) fn names(expression: &Expression) -> Result<impl Iterator<Item = &str>> {
    ensure_short(expression)?;
    let (text, mut start) = (&*expression.text, 0);
    Ok(text.split_inclusive(|c| !is_in_name(c)).filter_map(move |piece| {
        let word = piece.trim_end_matches(|c| !is_in_name(c));
        let (before, after) = (&text[..start], &text[start + word.len()..]);
        start += piece.len();
        let is_name = !word.is_empty() && !before.trim_end().ends_with('.') && !after.trim_start().starts_with('(');
        is_name.then_some(word)
    }))
}

/// The definitions that it [`names`] must have their values in `scope`.
pub(super) fn tensor(expression: &Expression, scope: &mut Scope) -> Result<Tensor> {
    let lowercase = expression.text.to_ascii_lowercase();
    let mut parser = Parser { expression, rest: lowercase.trim_start(), depth: 0, scope };
    let result = parser.disjunction()?;
    if !parser.rest.is_empty() {
        return Err(parser.expected("an operator or the end"));
    }
    Ok(result)
}

struct Parser<'a, 's> {
    expression: &'a Expression,
    /// What is left, in lower case and from its first visible character.
    rest: &'a str,
    depth: usize,
    scope: &'a mut Scope<'s>,
}

impl<'a> Parser<'a, '_> {
    fn disjunction(&mut self) -> Result<Tensor> {
        self.chain(&[("or", Binary::Or), ("||", Binary::Or)], Self::conjunction)
    }

    fn conjunction(&mut self) -> Result<Tensor> {
        self.chain(&[("and", Binary::And), ("&&", Binary::And)], Self::comparison)
    }

    fn comparison(&mut self) -> Result<Tensor> {
        let (mut left, mut all) = (self.sum()?, None);
        while let (at, Some((name, (operator, is_reversed)))) = (self.rest, self.accept_one_of(&COMPARISONS)) {
            let right = self.sum()?;
            let (a, b) = if is_reversed { (&right, &left) } else { (&left, &right) };
            let holds = self.operate(at, name, operator, a, b)?;
            all = Some(match all {
                Some(earlier) => self.operate(at, name, Binary::And, &earlier, &holds)?,
                None => holds,
            });
            left = right;
        }
        Ok(all.unwrap_or(left))
    }

    fn sum(&mut self) -> Result<Tensor> {
        self.chain(&[("+", Binary::Add), ("-", Binary::Sub)], Self::product)
    }

    fn product(&mut self) -> Result<Tensor> {
        self.chain(&[("*", Binary::Mul), ("/", Binary::Div)], Self::signed)
    }

    /// Operands joined by left-associative operators.
    fn chain(&mut self, operators: &[(&str, Binary)], operand: fn(&mut Self) -> Result<Tensor>) -> Result<Tensor> {
        let mut left = operand(self)?;
        while let (at, Some((name, operator))) = (self.rest, self.accept_one_of(operators)) {
            let right = operand(self)?;
            left = self.operate(at, name, operator, &left, &right)?;
        }
        Ok(left)
    }

    fn operate(&mut self, at: &str, name: &str, operator: Binary, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let (a, b) = (self.scope.fitted(a, b), self.scope.fitted(b, a));
        let result = functions::operate(&mut self.scope.graph, name, operator, &a, &b);
        self.placed(at, result)
    }

    /// Every recursion passes through here.
    fn signed(&mut self) -> Result<Tensor> {
        if self.depth > MAX_DEPTH {
            return Err(self.error(format!("it is nested more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let result = if self.accept("-") {
            self.signed().map(|operand| operand.map(|entry| self.scope.graph.negated(entry)))
        } else if self.accept("+") {
            self.signed()
        } else {
            self.power()
        };
        self.depth -= 1;
        result
    }

    fn power(&mut self) -> Result<Tensor> {
        let (base, at) = (self.component()?, self.rest);
        if !(self.accept("^") || self.accept("**")) {
            return Ok(base);
        }
        let exponent = self.signed()?;
        self.operate(at, "^", Binary::Pow, &base, &exponent)
    }

    fn component(&mut self) -> Result<Tensor> {
        let whole = self.atom()?;
        if !self.accept(".") {
            return Ok(whole);
        }
        let (at, letters) = (self.rest, self.word());
        self.accept(letters);
        self.placed(at, functions::component(&whole, letters, self.scope.dimension))
    }

    fn atom(&mut self) -> Result<Tensor> {
        let at = self.rest;
        if self.accept("(") {
            let inner = self.disjunction()?;
            return self.expect(")").map(|()| inner);
        }
        if self.accept("[") {
            let items = self.items()?;
            self.expect("]")?;
            return self.placed(at, functions::list(&self.scope.graph, &items));
        }
        match self.rest.chars().next() {
            Some('0'..='9' | '.') => self.number(),
            Some(first) if first.is_alphabetic() => self.name(),
            _ => Err(self.expected("a number, a name or `(`")),
        }
    }

    /// Values with commas between them.
    fn items(&mut self) -> Result<Vec<Tensor>> {
        let mut items = vec![self.disjunction()?];
        while self.accept(",") {
            items.push(self.disjunction()?);
        }
        Ok(items)
    }

    fn number(&mut self) -> Result<Tensor> {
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
        Ok(Tensor::scalar(self.scope.graph.number(value)))
    }

    /// A name that is called is first taken for a function, and any other for one of the user's values.
    fn name(&mut self) -> Result<Tensor> {
        let (at, name, text) = (self.rest, self.word(), &*self.expression.text);
        let as_typed = &text[text.len() - at.len()..][..name.len()];
        self.accept(name);
        let is_called = self.rest.starts_with('(');
        if !self.scope.parameters.is_empty() && self.scope.graph.nodes.len() > MAX_CHARACTERS {
            return Err(self.error_at(at, format!("with its parameters it has more than {MAX_CHARACTERS} operations")));
        }
        let table = self.scope.tables.iter().find(|(own, _)| own == as_typed).map(|(_, table)| table.clone());
        let function = RESERVED.iter().chain(&OTHERS).find(|(own, _)| *own == name).map(|&(_, function)| function);
        let is_callable = table.is_some() || function.is_some();
        if !(is_called && is_callable)
            && let Some(value) = self.scope.value(as_typed)
        {
            return Ok(value);
        }
        if let Some(table) = table {
            return self.call(at, as_typed, (1, "1 value"), |arguments, scope| {
                functions::ensure_scalars(as_typed, &[&arguments[0]])?;
                Ok(Tensor::scalar(scope.graph.lookup(&table, arguments[0].entries[0])))
            });
        }
        if let Some(function) = function {
            return self.call(at, name, function.arguments(), |arguments, scope| function.call(name, arguments, scope));
        }
        let value = self.scope.built_in(name, as_typed).transpose();
        self.placed(at, value.unwrap_or_else(|| Err(format!("`{as_typed}` is unknown; {}", advice(name, self.scope)))))
    }

    /// Reads the arguments of the function `name`, which stands `at` some place, and gives them to its `body`.
    fn call(
        &mut self,
        at: &str,
        name: &str,
        (count, needed): (usize, &str),
        body: impl FnOnce(&[Tensor], &mut Scope) -> Checked<Tensor>,
    ) -> Result<Tensor> {
        self.expect("(")?;
        let arguments = self.items()?;
        if arguments.len() != count {
            return Err(self.error(format!("`{name}` takes {needed}, not {}", arguments.len())));
        }
        self.expect(")")?;
        let result = body(&arguments, self.scope);
        self.placed(at, result)
    }

    /// Places a mistake where `at` is left of the text. All operations pass through here, so it also limits those.
    fn placed(&self, at: &str, result: Checked<Tensor>) -> Result<Tensor> {
        if self.scope.graph.work > MAX_WORK {
            let message = format!("with its definitions and derivatives it has more than {MAX_WORK} operations");
            return Err(self.error_at(at, message));
        }
        result.map_err(|message| self.error_at(at, message))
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

    fn accept_one_of<'t, T: Copy>(&mut self, table: &[(&'t str, T)]) -> Option<(&'t str, T)> {
        table.iter().find(|(token, _)| self.accept(token)).copied()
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

    /// An error at the next character.
    fn error(&self, message: impl Display) -> Error {
        self.error_at(self.rest, message)
    }

    /// An error where `rest` is left of the text, which a caret marks in an excerpt.
    fn error_at(&self, rest: &str, message: impl Display) -> Error {
        const CONTEXT: usize = 40;
        let Expression { text, name } = self.expression;
        let before = text.chars().count() - rest.chars().count();
        let (column, shown) = (before + 1, before.min(CONTEXT));
        let excerpt = text.chars().skip(before - shown).take(shown + CONTEXT);
        let excerpt: String = excerpt.map(|c| if c.is_whitespace() { ' ' } else { c }).collect();
        let owner = name.as_ref().map_or(String::new(), |name| format!("{name} has a mistake in "));
        Error::Input(format!("{owner}column {column} of the formula: {message}\n    {excerpt}\n    {:shown$}^", ""))
    }
}

/// The nearest known name, if one is near.
fn advice(unknown: &str, scope: &Scope) -> String {
    const MOST_LISTED: usize = 30;
    let built_in =
        reserved().chain(OTHERS.map(|entry| entry.0)).chain(["identity", "normal", "cell_size", "cell_metric"]);
    let tables = scope.tables.iter().map(|(name, _)| name.as_str());
    let names = scope.names().chain(tables).chain(built_in.map(|name| name as &str));
    let distances = names.map(|name| (strsim::osa_distance(unknown, &name.to_ascii_lowercase()), name));
    match distances.min_by_key(|&(distance, _)| distance) {
        Some((distance, name)) if 2 * distance < unknown.len() => format!("did you mean `{name}`?"),
        _ => {
            let time = (scope.clock != Clock::Absent).then_some("t");
            let variables = Vec::from_iter(VARIABLES.into_iter().chain(time).chain(scope.names()).take(MOST_LISTED));
            format!("the variables are {}, and a product needs its `*`", variables.join(", "))
        }
    }
}
