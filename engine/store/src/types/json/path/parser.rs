//! Reads a path in one pass, without backtracking. Spaces may stand between any two tokens.

use std::borrow::Cow;

use super::budget::PathError;
use super::syntax::{Comparison, Expr, Function, Operator, Selector, Test};
use crate::types::json::Number;
use crate::types::json::array::Array;
use crate::types::json::node::Node;
use crate::types::json::object::Object;
use crate::types::json::small_bytes::SmallBytes;

/// How deep brackets and negations may nest. Each method call counts as a level for good.
const MAX_NESTING: usize = 64;

type Parsed<T> = Result<T, PathError>;

/// All is legacy but what begins as a query or as a computation. `$a` names the member `$a`.
pub(super) fn is_legacy(text: &[u8]) -> bool {
    let mut parser = Parser::new(text);
    if parser.call_name().is_some() {
        return false;
    }
    let operand = match text {
        [b'-' | b'+', rest @ ..] => rest.trim_ascii_start(),
        _ => text,
    };
    !matches!(operand, [b'$'] | [b'$', b'.' | b'[' | b'~', ..] | [b'(', ..])
}

/// Also tells whether it has only syntax that all versions of Redis 8 share.
pub(super) fn parse(text: &[u8]) -> Parsed<(Expr, bool)> {
    if let Err(error) = str::from_utf8(text) {
        return Err(PathError::Syntax { position: error.valid_up_to(), expected: "UTF-8" });
    }
    let text: Cow<'_, [u8]> = match text {
        b"." => b"$"[..].into(),
        _ if !is_legacy(text) => text.into(),
        [b'.', ..] => [b"$", text].concat().into(),
        _ => [b"$.", text].concat().into(),
    };
    let mut parser = Parser::new(&text);
    let expr = parser.sum()?;
    if parser.peek().is_some() {
        return Err(parser.expected("the end of the path"));
    }
    Ok((expr, parser.is_portable))
}

struct Parser<'a> {
    rest: &'a [u8],
    len: usize,
    nesting: usize,
    is_portable: bool,
}

/// Tokens.
impl<'a> Parser<'a> {
    fn new(text: &'a [u8]) -> Self {
        Self { rest: text, len: text.len(), nesting: 0, is_portable: true }
    }

    fn expected(&self, expected: &'static str) -> PathError {
        PathError::Syntax { position: self.len - self.rest.len(), expected }
    }

    /// The next byte that is no space.
    fn peek(&mut self) -> Option<u8> {
        self.take_while(|byte| byte == b' ');
        self.rest.first().copied()
    }

    fn take(&mut self, len: usize) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(len);
        self.rest = rest;
        taken
    }

    fn take_while(&mut self, belongs: impl Fn(u8) -> bool) -> &'a [u8] {
        self.take(self.rest.iter().take_while(|&&byte| belongs(byte)).count())
    }

    fn eat(&mut self, token: &str) -> bool {
        self.peek();
        let rest = self.rest.strip_prefix(token.as_bytes());
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    /// [`Self::eat`] for a token that Redis 8.10 brought.
    fn eat_newer(&mut self, token: &str) -> bool {
        let is_there = self.eat(token);
        self.is_portable &= !is_there;
        is_there
    }

    fn require(&mut self, token: &'static str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(token)) }
    }

    /// The letters, digits and underscores that come next. They are not taken.
    fn word(&mut self) -> &'a [u8] {
        self.peek();
        let belongs = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
        &self.rest[..self.rest.iter().take_while(belongs).count()]
    }

    /// Takes a function's name and the parenthesis after it, if they come next.
    fn call_name(&mut self) -> Option<&'a [u8]> {
        let name = self.word();
        let after = self.rest[name.len()..].trim_ascii_start().strip_prefix(b"(")?;
        name.first().filter(|first| first.is_ascii_alphabetic())?;
        self.rest = after;
        self.is_portable = false;
        Some(name)
    }

    /// A member's name without quotes. A tilde is part of it, as in Redis 8.8, unless the query
    /// ends with it.
    fn bare_name(&mut self) -> Parsed<Selector> {
        self.peek();
        let belongs = |byte: u8| byte.is_ascii_alphanumeric() || b"-_`+#%$^/:~".contains(&byte);
        let mut len = self.rest.iter().take_while(|&&byte| belongs(byte)).count();
        if self.rest[..len].ends_with(b"~") && !matches!(self.rest.get(len), Some(b'.' | b'[')) {
            len -= 1;
        }
        if len == 0 {
            return Err(self.expected("a name or *; other names go in ['…']"));
        }
        let name = self.take(len);
        self.is_portable &= !name.contains(&b'~');
        Ok(Selector::Names(vec![name.into()]))
    }

    /// Only the quote and the backslash can be escaped.
    fn quoted(&mut self) -> Parsed<Vec<u8>> {
        let Some(quote @ (b'"' | b'\'')) = self.peek() else {
            return Err(self.expected("a string"));
        };
        self.take(1);
        // Redis's grammar skips spaces even here.
        self.is_portable &= !self.rest.starts_with(b" ");
        let mut text = Vec::new();
        loop {
            text.extend(self.take_while(|byte| byte != quote && byte != b'\\'));
            match *self.rest {
                [b'\\', escaped, ..] if escaped == quote || escaped == b'\\' => text.push(escaped),
                [b'\\', ..] => return Err(self.expected("a quote or a backslash to be escaped")),
                [] => return Err(self.expected("a closing quote")),
                _ => break,
            }
            self.take(2);
        }
        self.take(1);
        Ok(text)
    }

    /// Takes a sign and digits without a leading zero, if they come next.
    fn digits(&mut self) -> Option<&'a [u8]> {
        self.peek();
        let sign = usize::from(self.rest.starts_with(b"-"));
        let len = match self.rest[sign..] {
            [b'0', ..] => 1,
            _ => self.rest[sign..].iter().take_while(|byte| byte.is_ascii_digit()).count(),
        };
        (len > 0).then(|| self.take(sign + len))
    }

    /// One that is too large is beyond any array.
    fn index(&mut self) -> Option<i64> {
        let digits = self.digits()?;
        Some(parsed(digits).unwrap_or(if digits[0] == b'-' { i64::MIN } else { i64::MAX }))
    }

    fn number(&mut self) -> Option<Number> {
        self.peek();
        let start = self.rest;
        self.digits()?;
        if let [b'.', b'0'..=b'9', ..] = self.rest {
            self.take(1);
            self.take_while(|byte| byte.is_ascii_digit());
        }
        let text = &start[..start.len() - self.rest.len()];
        parsed(text).and_then(Number::whole).or_else(|| parsed(text).map(Number::Float))
    }

    fn descend(&mut self) -> Parsed<()> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING { Err(PathError::TooDeep) } else { Ok(()) }
    }

    /// What `read` reads one level down, and then the token `close`.
    fn nested<T>(
        &mut self,
        close: &'static str,
        read: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<T> {
        self.descend()?;
        let inner = read(self)?;
        self.nesting -= 1;
        self.require(close)?;
        Ok(inner)
    }

    /// One or more, with `separator` between them.
    fn separated<T>(
        &mut self,
        separator: &str,
        read: impl Fn(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = vec![read(self)?];
        while self.eat(separator) {
            items.push(read(self)?);
        }
        Ok(items)
    }

    /// Any number with commas between them, and then `close`.
    fn list<T>(
        &mut self,
        close: &'static str,
        read: impl Fn(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        if self.eat(close) {
            return Ok(Vec::new());
        }
        self.nested(close, |parser| parser.separated(",", read))
    }
}

fn parsed<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

/// Queries.
impl Parser<'_> {
    /// What follows `$` or `@`.
    fn selectors(&mut self) -> Parsed<Vec<Selector>> {
        let mut selectors = Vec::new();
        // The first dot may be left out, as in `@price`.
        if let [b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'*', ..] = self.rest {
            selectors.push(self.after_dot()?);
        }
        loop {
            if self.eat("..") {
                selectors.push(Selector::Descendants);
            } else if self.peek() != Some(b'[') && (self.is_at_method() || !self.eat(".")) {
                return Ok(selectors);
            }
            selectors.push(self.after_dot()?);
        }
    }

    fn is_at_method(&self) -> bool {
        let mut ahead = Self::new(self.rest);
        ahead.eat(".") && ahead.call_name().is_some()
    }

    fn after_dot(&mut self) -> Parsed<Selector> {
        if self.eat("[") {
            self.nested("]", Self::in_brackets)
        } else if self.eat("*") {
            Ok(Selector::Children)
        } else {
            self.bare_name()
        }
    }

    fn in_brackets(&mut self) -> Parsed<Selector> {
        if self.eat("*") {
            return Ok(Selector::Children);
        }
        if self.eat("?") {
            return Ok(Selector::Filter(Box::new(self.test()?)));
        }
        if let Some(b'"' | b'\'') = self.peek() {
            let name = |parser: &mut Self| parser.quoted().map(SmallBytes::from);
            return self.separated(",", name).map(Selector::Names);
        }
        let first = self.index();
        if self.eat(":") {
            return self.slice(first.unwrap_or(0));
        }
        let wanted = "an index, a slice, a quoted name, * or a filter";
        let mut indexes = vec![first.ok_or_else(|| self.expected(wanted))?];
        while self.eat(",") {
            indexes.push(self.index().ok_or_else(|| self.expected("an index"))?);
        }
        Ok(Selector::Indexes(indexes))
    }

    fn slice(&mut self, start: i64) -> Parsed<Selector> {
        let end = self.index().unwrap_or(i64::MAX);
        let step = if self.eat(":") { self.index() } else { None };
        match step.unwrap_or(1) {
            step @ 1.. => Ok(Selector::Slice { start, end, step: step as usize }),
            _ => Err(self.expected("a step above 0")),
        }
    }
}

/// Filters and computations, from the loosest binding to the tightest.
impl Parser<'_> {
    fn test(&mut self) -> Parsed<Test> {
        let joined = |mut tests: Vec<Test>, join: fn(Vec<Test>) -> Test| match tests.len() {
            1 => tests.remove(0),
            _ => join(tests),
        };
        let all =
            |parser: &mut Self| Ok(joined(parser.separated("&&", Self::condition)?, Test::All));
        Ok(joined(self.separated("||", all)?, Test::Any))
    }

    fn condition(&mut self) -> Parsed<Test> {
        if self.eat_newer("!") {
            return Ok(Test::Not(Box::new(self.nested("", Self::condition)?)));
        }
        let begins_with_group = self.peek() == Some(b'(');
        let left = self.sum()?;
        let Some(comparison) = self.comparison() else {
            return Ok(if let Expr::Test(test) = left { *test } else { Test::Exists(left) });
        };
        self.is_portable &= !begins_with_group && self.peek() != Some(b'(');
        Ok(Test::Compare(left, comparison, self.sum()?))
    }

    fn comparison(&mut self) -> Option<Comparison> {
        let by_symbol = Comparison::SYMBOLS.into_iter().find(|(symbol, _)| self.eat(symbol));
        if let Some((_, comparison)) = by_symbol {
            return Some(comparison);
        }
        let word = self.word();
        let comparison = Comparison::named(word)?;
        self.take(word.len());
        self.is_portable = false;
        Some(comparison)
    }

    fn sum(&mut self) -> Parsed<Expr> {
        self.chain(&[("+", Operator::Add), ("-", Operator::Subtract)], Self::product)
    }

    fn product(&mut self) -> Parsed<Expr> {
        use Operator::{Divide, Multiply, Remainder};
        self.chain(&[("*", Multiply), ("/", Divide), ("%", Remainder)], Self::signed)
    }

    fn chain(
        &mut self,
        operators: &[(&str, Operator)],
        operand: fn(&mut Self) -> Parsed<Expr>,
    ) -> Parsed<Expr> {
        let first = operand(self)?;
        let mut rest = Vec::new();
        while let Some(&(_, operator)) = operators.iter().find(|(token, _)| self.eat_newer(token)) {
            rest.push((operator, operand(self)?));
        }
        Ok(if rest.is_empty() { first } else { Expr::Arithmetic(Box::new(first), rest) })
    }

    fn signed(&mut self) -> Parsed<Expr> {
        self.peek();
        let factor = match self.rest {
            [b'-', b'0'..=b'9', ..] => return self.with_methods(),
            [b'-', ..] => -1,
            [b'+', ..] => 1,
            _ => return self.with_methods(),
        };
        self.take(1);
        self.is_portable = false;
        let factor = Expr::Literal(Node::number(Number::Int(factor)));
        Ok(Expr::Arithmetic(Box::new(self.with_methods()?), vec![(Operator::Multiply, factor)]))
    }

    fn with_methods(&mut self) -> Parsed<Expr> {
        let mut expr = self.primary()?;
        if self.eat_newer("~") {
            return Ok(Expr::Call(Some(Function::Keys), vec![expr]));
        }
        while self.eat(".") {
            let name = self.call_name().ok_or_else(|| self.expected("a function"))?;
            self.descend()?;
            let mut arguments = self.list(")", Self::sum)?;
            arguments.insert(0, expr);
            expr = Expr::Call(Function::named(name), arguments);
        }
        Ok(expr)
    }

    fn primary(&mut self) -> Parsed<Expr> {
        if let Some(start @ (b'$' | b'@')) = self.peek() {
            self.take(1);
            return Ok(Expr::Query { from_root: start == b'$', selectors: self.selectors()? });
        }
        if self.eat("(") {
            self.is_portable &= self.nesting > 0;
            return Ok(match self.nested(")", Self::test)? {
                Test::Exists(expr) => expr,
                test => Expr::Test(Box::new(test)),
            });
        }
        match self.call_name() {
            Some(name) => Ok(Expr::Call(Function::named(name), self.list(")", Self::sum)?)),
            None => self.literal().map(Expr::Literal),
        }
    }

    fn literal(&mut self) -> Parsed<Node> {
        if self.eat_newer("[") {
            return Ok(Node::array(Array::plain(self.list("]", Self::literal)?)));
        }
        if self.eat_newer("{") {
            let mut object = Object::default();
            for (name, node) in self.list("}", Self::member)? {
                object.insert(name.into(), node);
            }
            return Ok(Node::object(object));
        }
        if let Some(b'"' | b'\'') = self.peek() {
            return Ok(Node::string(&String::from_utf8_lossy(&self.quoted()?)));
        }
        if self.eat("null") {
            return Ok(Node::null());
        }
        if let Some(word) = ["true", "false"].into_iter().find(|word| self.eat(word)) {
            return Ok(Node::bool(word == "true"));
        }
        self.number().map(Node::number).ok_or_else(|| self.expected("a path or a value"))
    }

    fn member(&mut self) -> Parsed<(Vec<u8>, Node)> {
        let name = self.quoted()?;
        self.require(":")?;
        Ok((name, self.literal()?))
    }
}
