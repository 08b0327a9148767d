//! Opens a table as a caller. What a request may do depends on the table's keys and tags, so the
//! operations ask here, and the front door has nothing to check before them.

use std::collections::HashSet;

use lakeyard_base::{Caller, arn};
use lakeyard_protocol::{Access, FaultKind};
use lakeyard_store::Snapshot;

use crate::error::{DynamoError, Result, broken_constraint, invalid, not_found};
use crate::expression::{Condition, Path};
use crate::key_condition;
use crate::table::{KeySchema, Table, Target, table_arn};
use crate::{DynamoDb, Item, Value};

/// The condition keys of a partition key's attributes, in their order.
const PARTITION_KEYS: [&[&str]; 4] = [
    &["dynamodb:LeadingKeys", "dynamodb:FirstPartitionKeyValues"],
    &["dynamodb:SecondPartitionKeyValues"],
    &["dynamodb:ThirdPartitionKeyValues"],
    &["dynamodb:FourthPartitionKeyValues"],
];

/// The name of a table in the caller's region, given by its name or its ARN.
pub fn table_name<'a>(given: &'a str, caller: &Caller) -> Result<&'a str> {
    if !given.starts_with("arn:") {
        return check_name(given, "tableName");
    }
    match resource(given, caller)? {
        (name, "") => Ok(name),
        _ => Err(invalid(format!("Invalid TableArn: {given}"))),
    }
}

pub fn check_name<'a>(name: &'a str, member: &str) -> Result<&'a str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-');
    let constraint = match name.len() {
        _ if !name.bytes().all(is_plain) => "satisfy regular expression pattern: [a-zA-Z0-9_.-]+",
        ..3 => "have length greater than or equal to 3",
        256.. => "have length less than or equal to 255",
        _ => return Ok(name),
    };
    Err(broken_constraint(name, member, constraint))
}

/// The region, the table's name and what follows it, in the ARN of a table or of something of its.
pub fn parse_arn(given: &str) -> Result<(&str, &str, &str)> {
    let malformed =
        || invalid(format!("Invalid TableArn: Invalid ResourceArn provided as input {given}"));
    let ["arn", "aws", "dynamodb", region, account, path] =
        given.splitn(6, ':').collect::<Vec<_>>()[..]
    else {
        return Err(malformed());
    };
    let path = path.strip_prefix("table/").ok_or_else(malformed)?;
    let (name, rest) = path.split_once('/').unwrap_or((path, ""));
    check_name(name, "tableName").map_err(|_| malformed())?;
    if account != arn::ACCOUNT_ID {
        return Err(FaultKind::Denied
            .because(format!("Access is denied to account {account}."))
            .into());
    }
    Ok((region, name, rest))
}

/// As `parse_arn`, for a resource that must be in the caller's region.
pub fn resource<'a>(given: &'a str, caller: &Caller) -> Result<(&'a str, &'a str)> {
    match parse_arn(given)? {
        (region, name, rest) if region == &*caller.region => Ok((name, rest)),
        _ => Err(invalid(format!("Invalid ARN: {given} is not in the region {}", caller.region))),
    }
}

/// What a request does with a table, as policies can ask.
pub struct Usage<'a> {
    pub table: &'a Table,
    access: Access,
}

impl Usage<'_> {
    /// `key` is given without `dynamodb:`.
    pub fn with(&mut self, key: &str, value: Option<&str>) -> &mut Self {
        self.access.context.extend(value.map(|value| (format!("dynamodb:{key}"), value.into())));
        self
    }

    /// It reads this index, if it names one.
    pub fn index(&mut self, name: Option<&str>) -> &mut Self {
        if let Some(name) = name {
            self.access.resource += &format!("/index/{name}");
        }
        self
    }

    fn partition_value(&mut self, keys: &KeySchema, name: &str, value: Value) {
        let at = keys.partition.iter().position(|attribute| attribute.name == name);
        for key in at.and_then(|at| PARTITION_KEYS.get(at)).copied().unwrap_or_default() {
            self.access.context.push((key.to_string(), value.plain().into()));
        }
    }

    /// It names this item or key.
    pub fn item(&mut self, item: &Item) -> &mut Self {
        for (name, value) in item.value().entries() {
            self.partition_value(&self.table.primary.keys, &name.text(), value);
            self.with("Attributes", Some(&name.text()));
        }
        self
    }

    /// It reads or writes the partitions that this condition names.
    pub fn partitions(&mut self, index: Option<&str>, condition: &Condition) -> &mut Self {
        let table = self.table;
        let keys = &table.index(index).unwrap_or(&table.primary).keys;
        let alternatives = key_condition::alternatives(condition, keys);
        // A scan has no leading keys, even if its condition names some.
        let is_keyed = key_condition::are_keyed(&alternatives, keys);
        // One value can be in all the alternatives.
        let mut seen = HashSet::new();
        for test in alternatives.iter().flatten().filter(|_| is_keyed) {
            if let Some(value) = test.equal_to().filter(|it| seen.insert(std::ptr::from_ref(*it))) {
                self.partition_value(keys, test.name, value.value());
            }
        }
        self
    }

    pub fn attributes<'b>(&mut self, names: impl IntoIterator<Item = &'b str>) -> &mut Self {
        names.into_iter().fold(self, |usage, name| usage.with("Attributes", Some(name)))
    }

    pub fn condition(&mut self, condition: Option<&Condition>) -> &mut Self {
        self.attributes(condition.into_iter().flat_map(Condition::paths).map(Path::attribute))
    }

    pub fn also(&mut self, change: impl FnOnce(Access) -> Access) {
        self.access = change(self.access.clone());
    }
}

impl DynamoDb {
    pub(crate) fn allow(
        &self,
        caller: &Caller,
        action: &'static str,
        resource: &str,
    ) -> Result<()> {
        Ok(self.authorizer.authorize(caller, &Access::new(action, resource))?)
    }

    /// The table, if there is one, for a caller who may do `action` as `describe` says.
    pub(crate) fn find(
        &self,
        snapshot: &Snapshot,
        caller: &Caller,
        action: &'static str,
        given: &str,
        describe: impl FnOnce(&mut Usage),
    ) -> Result<Option<Target>> {
        let name = table_name(given, caller)?;
        let Some(target) = self.tables.find(snapshot, &caller.region, name)? else {
            return self.allow(caller, action, &table_arn(&caller.region, name)).map(|()| None);
        };
        // No policy applies to root, so the condition keys need not be worked out.
        if !caller.is_root() {
            let access = Access::new(action, target.arn()).with_resource_tags(&target.site().tags);
            let mut usage = Usage { table: &target.table, access };
            describe(&mut usage);
            self.authorizer.authorize(caller, &usage.access)?;
        }
        Ok(Some(target))
    }

    /// For reading or writing items, which a table refuses until it is filled.
    pub(crate) fn open(
        &self,
        snapshot: &Snapshot,
        caller: &Caller,
        action: &'static str,
        given: &str,
        describe: impl FnOnce(&mut Usage),
    ) -> Result<Target> {
        let found = self.find(snapshot, caller, action, given, describe)?;
        found.filter(|target| target.table.loading.is_none()).ok_or_else(not_found)
    }

    /// For reading or changing a definition.
    pub(crate) fn inspect(
        &self,
        snapshot: &Snapshot,
        caller: &Caller,
        action: &'static str,
        given: &str,
    ) -> Result<Target> {
        let found = self.find(snapshot, caller, action, given, |_| ())?;
        found.ok_or_else(|| table_not_found(given))
    }
}

pub fn table_not_found(given: &str) -> DynamoError {
    DynamoError::NotFound(format!("Requested resource not found: Table: {given} not found"))
}
