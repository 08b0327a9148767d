//! Answers the planner's questions about names, and notes what the plan will need.
//!
//! A view's text is read by a resolver of its own, with its owner's rights. The names in a bound
//! view lead to the objects that they meant when it was made. Those in a late-binding view are
//! looked up anew, but never on the reader's search path.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use lakeyard_redshift_catalog as system;
use lakeyard_sql::redshift::{
    self, Body, Case, Catalog, ColumnDefault, Context, Datum, Expression, Function, Parameter,
    Query, Rows, Target, Variables, quote_name,
};
use lakeyard_sql::{Error, Result, Table};
use lakeyard_warehouse::{
    Binding, Column, LockMode, Oid, Privilege, Relation, Routine, RoutineKind, View,
};
use tokio::task::block_in_place;

use crate::fail;
use crate::names::Name;
use crate::scope::{Place, Scope, SystemScope};

/// Planning is light work until the views, functions and columns that it meets come to this much
/// text.
const LIGHT_EFFORT_BYTES: isize = 8 << 10;
/// What a column, or any look-up, counts as.
const ITEM_BYTES: usize = 32;
/// The id of what is not in the warehouse's catalog.
pub(crate) const UNLISTED: u64 = 0;

/// What a statement's text is.
#[derive(Clone, Copy, Default)]
pub(crate) struct Purpose<'a> {
    /// What it needs on the table that it writes.
    pub privileges: &'a [Privilege],
    /// The view or function whose body it is.
    pub within: Option<&'a Within>,
}

#[derive(Clone)]
pub(crate) enum Within {
    View(Arc<Relation>),
    Function(Arc<Routine>),
}

/// What planning met, under views too.
#[derive(Default)]
pub(crate) struct Found {
    pub locks: Vec<(Oid, LockMode)>,
    pub target: Option<Arc<Relation>>,
    /// The overloads that each name in the statement's own text could mean.
    pub routines: Vec<(Vec<String>, Oid)>,
    pub reads_system: bool,
    pub reads_external: bool,
}

struct Resolver<'a> {
    scope: Scope,
    within: Option<Within>,
    /// Whether this is the statement's own text.
    is_outermost: bool,
    privileges: &'a [Privilege],
    system: &'a Arc<SystemScope>,
    found: &'a RefCell<Found>,
    effort_left: &'a Cell<isize>,
}

impl Scope {
    /// Takes no locks, so the plan may be looked at but not yet run.
    pub fn plan<T>(
        &self,
        purpose: Purpose<'_>,
        parameters: &[Parameter],
        variables: Option<&dyn Variables>,
        plan: impl Fn(Context<'_>) -> Result<T>,
    ) -> Result<(T, Found)> {
        let system = self.system();
        let session = self.planning(&system);
        let attempt = |effort_left: &Cell<isize>| {
            let found = RefCell::default();
            let resolver = Resolver {
                scope: purpose.within.map_or_else(|| self.clone(), |within| self.inside(within)),
                within: purpose.within.cloned(),
                is_outermost: true,
                privileges: purpose.privileges,
                system: &system,
                found: &found,
                effort_left,
            };
            let context = Context { catalog: &resolver, session: &session, parameters, variables };
            Ok((plan(context)?, found.take()))
        };
        // A short text can stand for much work, which must not hold up the thread's other tasks.
        let effort_left = Cell::new(LIGHT_EFFORT_BYTES);
        match attempt(&effort_left) {
            _ if effort_left.get() < 0 => block_in_place(|| attempt(&Cell::new(isize::MAX))),
            planned => planned,
        }
    }

    fn inside(&self, within: &Within) -> Self {
        let (scope, schema) = match within {
            Within::View(view) => (self.as_owner_of(view), view.schema),
            Within::Function(function) => (self.clone(), function.schema),
        };
        let schema = self.catalog.schema(schema).filter(|schema| schema.temporary_of.is_none());
        Self { database: schema.map_or(self.database, |schema| schema.database), ..scope }
    }

    /// A name that reaches the relation from anywhere, for SQL that we write.
    pub fn quoted_path(&self, relation: &Relation) -> String {
        let parts: Vec<_> = self.path_of(relation).iter().map(|part| quote_name(part)).collect();
        parts.join(".")
    }

    fn path_of(&self, relation: &Relation) -> Vec<String> {
        let schema = self.catalog.schema(relation.schema);
        let database = schema.and_then(|schema| self.catalog.database(schema.database));
        let parents = [database.map(|it| &it.name), schema.map(|it| &it.name)];
        parents.into_iter().flatten().chain([&relation.name]).cloned().collect()
    }

    pub fn default_of(&self, table: Oid, column: &Column) -> Result<ColumnDefault> {
        if let Some(identity) = column.identity {
            let (transaction, column) = (self.transaction.clone(), column.id);
            let next = move |count| transaction.next_identities(table, column, count);
            let is_overridable = identity.by_default;
            return Ok(ColumnDefault::Identity { is_overridable, next: Arc::new(next) });
        }
        match &column.default {
            Some(text) => Expression::parse(text, Case::Folded).map(ColumnDefault::Expression),
            None => Ok(ColumnDefault::Null),
        }
    }
}

pub(crate) fn query_of(view: &View) -> Result<Query> {
    Query::parse(&view.sql, if view.is_case_sensitive { Case::Sensitive } else { Case::Folded })
}

pub(crate) fn unqualified() -> Error {
    let cause = "All the relation names inside should be qualified when creating VIEW WITH NO \
                 SCHEMA BINDING.";
    Error::state("0A000", cause)
}

/// Refuses to write to a view of any kind.
pub(crate) fn check_writable(relation: &Relation) -> Result<()> {
    match (&relation.view, &relation.table) {
        (None, _) => Ok(()),
        (Some(_), None) => fail!("0A000", "cannot change view \"{}\"", relation.name),
        (Some(_), Some(_)) => {
            fail!("42809", "cannot change materialized view \"{}\"", relation.name)
        }
    }
}

impl<'a> Resolver<'a> {
    /// Stops an attempt that is no longer light, and one whose statement was cancelled.
    fn spend(&self, bytes: usize) -> Result<()> {
        self.effort_left.set(self.effort_left.get().saturating_sub_unsigned(bytes + ITEM_BYTES));
        if self.effort_left.get() < 0 {
            return Err(Error::internal("planning must start again off the thread"));
        }
        self.scope.shared.check_stopped(self.scope.deadline)
    }

    fn enter(&self, within: Within) -> Box<dyn Catalog + 'a> {
        let scope = self.scope.inside(&within);
        Box::new(Resolver { scope, within: Some(within), is_outermost: false, ..*self })
    }

    fn view(&self) -> Option<&View> {
        match &self.within {
            Some(Within::View(relation)) => relation.view.as_ref(),
            _ => None,
        }
    }

    fn local(
        &self,
        relation: &Arc<Relation>,
        binding: Option<&Binding>,
    ) -> Result<redshift::Relation<'a>> {
        self.scope.require(Privilege::Select, relation)?;
        let text_bytes = relation.view.as_ref().map_or(0, |view| view.sql.len());
        self.spend(text_bytes + relation.columns.len() * ITEM_BYTES)?;
        self.found.borrow_mut().locks.push((relation.oid, LockMode::Read));
        let rows = match (&relation.view, &relation.table, binding) {
            (Some(view), None, _) => {
                let columns = match binding.filter(|_| !view.is_late_binding) {
                    Some(binding) => binding.columns.iter().map(|it| it.name.clone()).collect(),
                    None if view.is_late_binding => view.column_names.clone(),
                    None => relation.columns.iter().map(|it| it.name.clone()).collect(),
                };
                let catalog = Some(self.enter(Within::View(relation.clone())));
                Rows::View(redshift::View { query: query_of(view)?, columns, catalog })
            }
            (.., None) => Rows::Table(self.scope.transaction.connection().table(relation, false)),
            (.., Some(binding)) => {
                let table = self.scope.transaction.connection().table(relation, false);
                let kept = binding.columns.iter().filter_map(|then| {
                    Some((table.columns[relation.place_of(then.id)?].clone(), then.name.clone()))
                });
                let (columns, names) = kept.unzip();
                Rows::Renamed(Table { columns, ..table }, names)
            }
        };
        Ok(redshift::Relation { path: self.scope.path_of(relation), id: relation.oid.into(), rows })
    }

    /// The functions that a name may mean, the nearest first.
    fn routines(&self, parts: &[String]) -> Result<Vec<Arc<Routine>>> {
        let (name, catalog) = (Name::of(parts)?, &self.scope.catalog);
        if let Some(view) = self.view().filter(|view| !view.is_late_binding) {
            let bound = view.routines.iter().filter(|binding| binding.name == parts);
            return Ok(bound.filter_map(|binding| catalog.routine(binding.oid)).cloned().collect());
        }
        let home = match &self.within {
            Some(Within::View(view)) => Some(view.schema),
            Some(Within::Function(function)) => Some(function.schema),
            None => None,
        };
        let schemas = match home.filter(|_| name.schema.is_none()) {
            Some(home) => {
                let public = self.scope.find_schema(None, "public")?;
                [home].into_iter().chain(public.map(|schema| schema.oid)).collect()
            }
            None => Vec::from_iter(self.scope.schemas_for(&name)?.iter().map(|schema| schema.oid)),
        };
        let mut routines: Vec<Arc<Routine>> = Vec::new();
        for routine in schemas.into_iter().flat_map(|it| catalog.routines_named(it, &name.name)) {
            let is_hidden = routines.iter().any(|it| it.signature() == routine.signature());
            if routine.kind == RoutineKind::Function && !is_hidden {
                routines.push(routine.clone());
            }
        }
        Ok(routines)
    }

    fn function(&self, routine: &Arc<Routine>) -> Result<Function<'a>> {
        self.spend(routine.body.len())?;
        let body = match self.scope.require(Privilege::Execute, routine) {
            Ok(()) => Body::Sql {
                query: Query::parse(&routine.body, Case::Folded)?,
                catalog: Some(self.enter(Within::Function(routine.clone()))),
            },
            // The planner may choose another overload.
            Err(denied) => Body::Native {
                run: Arc::new(move |_| Err(denied.clone())),
                is_strict: false,
                is_volatile: false,
            },
        };
        Ok(declared(routine, body))
    }
}

pub(crate) fn declared<'a>(routine: &Routine, body: Body<'a>) -> Function<'a> {
    Function {
        id: routine.oid.into(),
        parameters: routine.arguments.iter().map(|argument| argument.ty.sql()).collect(),
        returns: routine.returns.map_or(lakeyard_sql::Type::Unknown, |ty| ty.sql()),
        body,
    }
}

impl Catalog for Resolver<'_> {
    fn relation(&self, parts: &[String]) -> Result<Option<redshift::Relation<'_>>> {
        if let Some(Within::Function(_)) = self.within {
            fail!("0A000", "The select expression of a SQL function can not read a table");
        }
        let (name, view) = (Name::of(parts)?, self.view());
        if let Some(binding) = view.and_then(|it| it.bindings.iter().find(|it| it.name == parts)) {
            let bound = self.scope.catalog.relation(binding.oid);
            return bound.map(|relation| self.local(relation, Some(binding))).transpose();
        }
        let place = match view {
            Some(view) if name.schema.is_none() && view.is_late_binding => {
                return Err(unqualified());
            }
            Some(_) if name.schema.is_none() => {
                let has = |schema: &&str| system::is_system_relation(schema, &name.name);
                ["pg_catalog", "information_schema"].into_iter().find(has).map(Place::System)
            }
            _ => self.scope.locate(&name)?,
        };
        let (schema, table) = match &place {
            None => return Ok(None),
            Some(Place::Local(relation)) => return self.local(relation, None).map(Some),
            Some(Place::System(schema)) => {
                self.found.borrow_mut().reads_system = true;
                (*schema, system::relation(self.system, schema, &name.name)?)
            }
            Some(Place::External(schema)) => {
                self.spend(LIGHT_EFFORT_BYTES.unsigned_abs())?;
                self.found.borrow_mut().reads_external = true;
                let mut table = crate::spectrum::table(&self.scope, schema, &name.name)?;
                if !self.scope.settings.is_on("spectrum_enable_pseudo_columns") {
                    table.iter_mut().for_each(|table| table.hidden.clear());
                }
                (schema.name.as_str(), table)
            }
        };
        let path = vec![self.scope.current_database().name.clone(), schema.into(), name.name];
        Ok(table.map(|table| redshift::Relation { path, id: UNLISTED, rows: Rows::Table(table) }))
    }

    fn target(&self, parts: &[String]) -> Result<Option<Target>> {
        let Some(table) = self.scope.relation(&Name::of(parts)?)? else { return Ok(None) };
        check_writable(&table)?;
        if self.privileges.is_empty() {
            return Err(Error::internal("a write was planned as a read"));
        }
        self.privileges.iter().try_for_each(|privilege| self.scope.require(*privilege, &table))?;
        self.spend(table.columns.len() * ITEM_BYTES)?;
        let only_adds = self.privileges == [Privilege::Insert];
        let mut found = self.found.borrow_mut();
        found.locks.push((table.oid, if only_adds { LockMode::Insert } else { LockMode::Write }));
        found.target = Some(table.clone());
        let defaults = table.columns.iter().map(|it| self.scope.default_of(table.oid, it));
        Ok(Some(Target {
            path: self.scope.path_of(&table),
            id: table.oid.into(),
            table: self.scope.transaction.connection().table(&table, !only_adds),
            defaults: defaults.collect::<Result<_>>()?,
        }))
    }

    fn functions(&self, parts: &[String]) -> Result<Vec<Function<'_>>> {
        if let [name] = parts
            && system::is_system_function(name)
        {
            return system::functions(self.system, name);
        }
        let routines = self.routines(parts)?;
        let denials = routines.iter().map(|it| self.scope.require(Privilege::Execute, it).err());
        if let Some(denied) = denials.collect::<Option<Vec<_>>>().and_then(|mut all| all.pop()) {
            return Err(denied);
        }
        if self.is_outermost {
            let asked = routines.iter().map(|routine| (parts.to_vec(), routine.oid));
            self.found.borrow_mut().routines.extend(asked);
        }
        routines.iter().map(|routine| self.function(routine)).collect()
    }

    fn table_function(&self, parts: &[String], arguments: &[Datum]) -> Result<Option<Table>> {
        self.found.borrow_mut().reads_system = true;
        system::table_function(self.system, &Name::of(parts)?.name, arguments)
    }
}
