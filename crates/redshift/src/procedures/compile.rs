//! Reads a body's blocks, conditions and loops, and writes them as jumps.

use lakeyard_sql::redshift::{Case, Cursor, Expression, Query, Token};
use lakeyard_sql::{Error, Result, Type};
use lakeyard_warehouse::{ArgumentMode, Routine};

use super::program::{
    Action, Address, Binding, Handler, Program, Reach, Shape, Slot, Source, Step, Target, Variable,
};
use crate::fail;
use crate::query::off_thread;
use crate::secrets::without_secrets;

const DEPTH_MAX: usize = 64;
const VARIABLES_MAX: usize = 1024;
/// No name of the user's is likely to have a space.
const CASE_VALUE: &str = "case value";

pub struct Compiler<'a> {
    pub cursor: Cursor<'a>,
    pub case: Case,
    pub program: Program,
    pub reach: Reach,
    pub is_nonatomic: bool,
    /// The blocks, loops and handlers around the statement being read, innermost last.
    around: Vec<Construct>,
    depth: usize,
    /// An offset and its line, from which the next line is counted.
    counted: (usize, usize),
}

#[derive(Default)]
struct Construct {
    label: Option<String>,
    /// Where a loop goes on.
    repeat: Option<Address>,
    /// The first step of a FOR loop.
    counts: Option<Address>,
    /// The slot of a handler's SQLSTATE.
    handles: Option<Slot>,
    /// The jumps to its end.
    exits: Vec<Address>,
}

pub fn compile(routine: &Routine, case: Case) -> Result<Program> {
    off_thread(routine.body.len(), || {
        let mut compiler = Compiler {
            cursor: Cursor::new(&routine.body, case),
            case,
            program: Program::default(),
            reach: None,
            is_nonatomic: routine.is_nonatomic,
            around: Vec::new(),
            depth: 0,
            counted: (0, usize::from(!routine.body.starts_with('\n'))),
        };
        compiler.body(routine).map_err(|error| {
            let (name, line) = (&routine.name, compiler.line());
            let context = format!("compile of PL/pgSQL function \"{name}\" near line {line}");
            without_secrets(error, &routine.body).without_position().with_context(context)
        })?;
        Ok(compiler.program)
    })
}

impl Compiler<'_> {
    fn body(&mut self, routine: &Routine) -> Result<()> {
        let label = Some(routine.name.as_str());
        self.declare(Variable::new("found", Shape::Scalar(Type::Boolean)), label)?;
        for (at, argument) in routine.arguments.iter().enumerate() {
            let name = argument.name.clone().unwrap_or_else(|| format!("${}", at + 1));
            let variable = Variable::new(name, Shape::Scalar(argument.ty.sql()));
            let is_constant = argument.mode == ArgumentMode::In && !is_cursor(&variable);
            let slot = self.declare(Variable { is_constant, ..variable }, label)?;
            self.name(format!("${}", at + 1), None, slot);
        }
        let label = self.label()?;
        self.block(label)?;
        self.cursor.end()
    }

    /// As in Redshift, the line break after the opening quote does not count.
    fn line(&mut self) -> usize {
        let (from, line) = self.counted;
        let to = self.cursor.offset().max(from);
        self.counted = (to, line + self.cursor.text[from..to].matches('\n').count());
        self.counted.1
    }

    pub fn declare(&mut self, variable: Variable, label: Option<&str>) -> Result<Slot> {
        let slot = self.program.variables.len();
        self.name(variable.name.clone(), label, slot);
        self.program.variables.push(variable);
        if slot > VARIABLES_MAX {
            fail!("54000", "a procedure cannot have more than {VARIABLES_MAX} variables");
        }
        Ok(slot)
    }

    pub fn name(&mut self, name: String, label: Option<&str>, slot: Slot) {
        let before = self.reach.replace(self.program.names.len());
        self.program.names.push(Binding { name, label: label.map(str::to_owned), slot, before });
    }

    fn here(&self) -> Address {
        self.program.steps.len()
    }

    pub fn emit(&mut self, kind: &'static str, action: Action) -> Address {
        let (reach, line) = (self.reach, self.counted.1);
        self.program.steps.push(Step { action, reach, line, kind, after: None });
        self.here() - 1
    }

    /// Points these jumps at the next step.
    fn land(&mut self, jumps: impl IntoIterator<Item = Address>) {
        let here = self.here();
        for jump in jumps {
            if let Action::Jump(to) | Action::JumpUnless(_, to) | Action::Next { exit: to, .. } =
                &mut self.program.steps[jump].action
            {
                *to = here;
            }
        }
    }

    /// The innermost handler's SQLSTATE.
    pub fn handled(&self) -> Option<Slot> {
        self.around.iter().rev().find_map(|construct| construct.handles)
    }

    fn label(&mut self) -> Result<Option<String>> {
        self.cursor.after("<<", |cursor| {
            cursor.word().and_then(|label| cursor.expect(">>").map(|()| label))
        })
    }

    fn end_label(&mut self, label: Option<&str>) -> Result<()> {
        if matches!(self.cursor.peek(), Some((Token::Word | Token::QuotedName, _))) {
            let given = self.cursor.word()?;
            if Some(given.as_str()) != label {
                fail!("42601", "end label \"{given}\" differs from the label of its block or loop");
            }
        }
        Ok(())
    }

    fn statements(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > DEPTH_MAX {
            fail!("54001", "a procedure's statements cannot be nested more than {DEPTH_MAX} deep");
        }
        while !self.cursor.sees("END|ELSE|ELSIF|ELSEIF|WHEN|EXCEPTION") {
            let start = self.here();
            self.line();
            self.statement()?;
            self.cursor.expect(";")?;
            let end = self.here();
            self.program.steps[start..]
                .iter_mut()
                .for_each(|step| _ = step.after.get_or_insert(end));
        }
        self.depth -= 1;
        Ok(())
    }

    fn statement(&mut self) -> Result<()> {
        let label = self.label()?;
        if self.cursor.sees("DECLARE|BEGIN") {
            self.block(label)
        } else if self.cursor.sees("LOOP|WHILE|FOR") {
            self.repetition(label)
        } else if label.is_some() || self.cursor.at_end() {
            Err(self.cursor.unexpected())
        } else if self.cursor.take("IF") {
            self.condition()
        } else if self.cursor.take("CASE") {
            self.choice()
        } else if self.cursor.sees("EXIT|CONTINUE") {
            self.exit()
        } else if self.cursor.take("RETURN") {
            if !self.cursor.sees(";") {
                fail!("42804", "RETURN cannot have a parameter in a procedure");
            }
            self.leave(0);
            self.emit("return", Action::Return);
            Ok(())
        } else {
            self.action()
        }
    }

    fn block(&mut self, label: Option<String>) -> Result<()> {
        let outer = self.reach;
        while self.cursor.take("DECLARE") {
            while !self.cursor.sees("BEGIN|DECLARE") {
                self.line();
                self.declaration(label.as_deref())?;
            }
        }
        self.cursor.expect("BEGIN")?;
        self.around.push(Construct { label: label.clone(), ..Construct::default() });
        let start = self.here();
        self.statements()?;
        if self.cursor.take("EXCEPTION") {
            self.handler(start)?;
        }
        self.cursor.expect("END")?;
        let exits = self.around.pop().unwrap_or_default().exits;
        self.land(exits);
        self.reach = outer;
        self.end_label(label.as_deref())
    }

    fn handler(&mut self, block_start: Address) -> Result<()> {
        let resumes = self.cursor.take("CONTINUE_HANDLER");
        if (resumes || self.cursor.take("EXIT_HANDLER")) && !self.is_nonatomic {
            fail!("0A000", "CONTINUE_HANDLER and EXIT_HANDLER need a NONATOMIC procedure");
        }
        self.cursor.expect("WHEN")?;
        if !self.cursor.take("OTHERS THEN") {
            fail!("0A000", "only OTHERS is supported as the condition of an exception handler");
        }
        let past = self.emit("exception", Action::Jump(0));
        let constant = |name| Variable {
            is_constant: true,
            ..Variable::new(name, Shape::Scalar(Type::VARCHAR))
        };
        let state = self.declare(constant("sqlstate"), None)?;
        self.declare(constant("sqlerrm"), None)?;
        self.program.handlers.push(Handler { covers: block_start..past, start: past + 1, state });
        self.around.push(Construct { handles: Some(state), ..Construct::default() });
        self.statements()?;
        self.around.pop();
        self.emit("exception", Action::EndHandler { state, resumes });
        self.land([past]);
        Ok(())
    }

    /// The statements after THEN. Gives the jump that follows them.
    fn branch(&mut self, kind: &'static str, test: Expression) -> Result<Address> {
        self.cursor.expect("THEN")?;
        let skip = self.emit(kind, Action::JumpUnless(test, 0));
        self.statements()?;
        let done = self.emit(kind, Action::Jump(0));
        self.land([skip]);
        Ok(done)
    }

    fn condition(&mut self) -> Result<()> {
        let mut done = Vec::new();
        while done.is_empty() || self.cursor.take("ELSIF|ELSEIF") {
            self.line();
            let test = self.cursor.expression()?;
            done.push(self.branch("if", test)?);
        }
        if self.cursor.take("ELSE") {
            self.statements()?;
        }
        self.land(done);
        self.cursor.expect("END IF")
    }

    fn choice(&mut self) -> Result<()> {
        let (outer, has_value) = (self.reach, !self.cursor.sees("WHEN"));
        if has_value {
            let value = self.cursor.expression()?;
            let slot = self.declare(Variable::new(CASE_VALUE, Shape::Any), None)?;
            self.emit("case", Action::Declare(slot, Some(value)));
        }
        let mut done = Vec::new();
        while done.is_empty() || self.cursor.sees("WHEN") {
            self.cursor.expect("WHEN")?;
            let test = if has_value {
                let start = self.cursor.mark();
                self.cursor.list(Cursor::expression)?;
                Expression::parse(
                    &format!("\"{CASE_VALUE}\" IN ({})", self.cursor.since(start)),
                    self.case,
                )?
            } else {
                self.cursor.expression()?
            };
            done.push(self.branch("case", test)?);
        }
        if self.cursor.take("ELSE") {
            self.statements()?;
        } else {
            self.emit("case", Action::CaseNotFound);
        }
        self.land(done);
        self.reach = outer;
        self.cursor.expect("END CASE")
    }

    fn repetition(&mut self, label: Option<String>) -> Result<()> {
        let (outer, mut exits, mut counts) = (self.reach, Vec::new(), None);
        let mut repeat = self.here();
        if self.cursor.take("WHILE") {
            let test = self.cursor.expression()?;
            exits.push(self.emit("while", Action::JumpUnless(test, 0)));
        } else if self.cursor.take("FOR") {
            let (of, targets) = self.for_head(label.as_deref())?;
            repeat = self.emit("for", Action::Next { of, targets, exit: 0 });
            (counts, exits) = (Some(of), vec![repeat]);
        }
        self.cursor.expect("LOOP")?;
        self.around.push(Construct {
            label: label.clone(),
            repeat: Some(repeat),
            counts,
            handles: None,
            exits,
        });
        self.statements()?;
        self.emit("loop", Action::Jump(repeat));
        let exits = self.around.pop().unwrap_or_default().exits;
        self.land(exits);
        counts.map(|of| self.emit("for", Action::EndLoop(of)));
        self.reach = outer;
        self.cursor.expect("END LOOP")?;
        self.end_label(label.as_deref())
    }

    /// The loop's first step, and where its values go.
    fn for_head(&mut self, label: Option<&str>) -> Result<(Address, Vec<Target>)> {
        let paths = self.cursor.list(Self::path)?;
        self.cursor.expect("IN")?;
        let start = self.cursor.mark();
        let text = &self.cursor.text[self.cursor.until("LOOP|..")?];
        if self.cursor.sees("LOOP") {
            let end = self.cursor.mark();
            self.cursor.rewind(start);
            let source = match self.cursor.after("EXECUTE", Cursor::expression)? {
                Some(dynamic) => Source::Dynamic(dynamic),
                None => {
                    self.cursor.rewind(end);
                    Source::Query(Query::parse(text, self.case)?)
                }
            };
            let targets = paths.iter().map(|path| self.target(path)).collect::<Result<_>>()?;
            return Ok((self.emit("for over select rows", Action::BeginRows(source)), targets));
        }
        self.cursor.rewind(start);
        let step = if self.cursor.take("REVERSE") { -1 } else { 1 };
        let first = self.cursor.expression()?;
        self.cursor.expect("..")?;
        let last = self.cursor.expression()?;
        let of =
            self.emit("for with integer loop variable", Action::BeginRange { first, last, step });
        let Ok([name]) = <[String; 1]>::try_from(paths.concat()) else {
            fail!("42601", "an integer FOR loop must have just one variable");
        };
        let slot = self.declare(Variable::new(name, Shape::Scalar(Type::Integer)), label)?;
        Ok((of, vec![Target { slot, field: None }]))
    }

    /// Ends the loops and handlers from this depth inwards, before a jump out of them.
    fn leave(&mut self, depth: usize) {
        for at in (depth..self.around.len()).rev() {
            let Construct { counts, handles, .. } = self.around[at];
            counts.map(|of| self.emit("for", Action::EndLoop(of)));
            handles
                .map(|state| self.emit("exception", Action::EndHandler { state, resumes: false }));
        }
    }

    fn exit(&mut self) -> Result<()> {
        let word = self.cursor.one_of(&[("EXIT", "EXIT"), ("CONTINUE", "CONTINUE")])?;
        let label = (!self.cursor.sees("WHEN|;")).then(|| self.cursor.word()).transpose()?;
        let is_meant = |it: &Construct| {
            (label.is_none() || it.label == label)
                && (it.repeat.is_some() || (label.is_some() && word == "EXIT"))
        };
        let depth = self.around.iter().rposition(is_meant).ok_or_else(|| match &label {
            Some(label) => {
                Error::state("42601", format!("{word} has no enclosing label \"{label}\""))
            }
            None => Error::state("42601", format!("{word} cannot be used outside a loop")),
        })?;
        let test = self.cursor.after("WHEN", Cursor::expression)?;
        let skip = test.map(|test| self.emit("exit", Action::JumpUnless(test, 0)));
        self.leave(depth + 1);
        let jump = self.emit("exit", Action::Jump(self.around[depth].repeat.unwrap_or(0)));
        self.around[depth].exits.extend((word == "EXIT").then_some(jump));
        self.land(skip);
        Ok(())
    }
}

pub fn is_cursor(variable: &Variable) -> bool {
    matches!(&variable.shape, Shape::Scalar(ty) if *ty == super::declarations::REFCURSOR)
}
