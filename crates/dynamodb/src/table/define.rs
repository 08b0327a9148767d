//! Reads a table's definition from a request, and holds it to AWS's rules, in AWS's order.

use lakeyard_base::{UnixMillis, id};

use super::{Index, KeyAttribute, KeySchema, Scope, Site, Table, Throughput};
use crate::error::{DynamoError, Result, broken_constraint, invalid, invalid_parameter};
use crate::{Kind, wire};

const LOCAL_INDEXES_MAX: usize = 5;
const GLOBAL_INDEXES_QUOTA: usize = 20;
/// Also without quotas.
const GLOBAL_INDEXES_MAX: usize = 200;
const INCLUDED_ATTRIBUTES_MAX: usize = 100;
/// Of the attributes in a global index's partition key, and in its sort key.
const KEY_PARTS_MAX: usize = 4;
pub const TABLE_UNITS_QUOTA: i64 = 40_000;

pub type Definitions = [wire::AttributeDefinition];

/// The table of a request, before it is checked against quotas and stored.
pub fn table(
    request: &wire::CreateTableRequest,
    name: &str,
    region: &str,
    now: UnixMillis,
) -> Result<Table> {
    let missing = |path: &str| {
        invalid(format!(
            "1 validation error detected: Value null at '{path}' failed to satisfy constraint: \
             Member must not be null"
        ))
    };
    let definitions =
        request.attribute_definitions.as_deref().ok_or_else(|| missing("attributeDefinitions"))?;
    let elements = request.key_schema.as_deref().ok_or_else(|| missing("keySchema"))?;
    check_length(elements, "keySchema", 2)?;
    let is_provisioned = request.billing_mode.as_deref() != Some("PAY_PER_REQUEST");
    if !is_provisioned && request.provisioned_throughput.is_some() {
        return Err(needless_throughput());
    }
    if is_provisioned && request.provisioned_throughput.is_none() {
        return Err(missing_throughput());
    }
    if elements.len() > definitions.len() {
        return Err(invalid("Invalid KeySchema: Some index key attribute have no definition"));
    }
    let mut primary = Index::new("", Scope::Table, key_schema(elements, definitions, 1)?);
    primary.throughput.provisioned = request.provisioned_throughput.as_ref().map(units);
    primary.throughput.set_maxima(request.on_demand_throughput.as_ref(), is_provisioned)?;
    primary.throughput.set_warm(request.warm_throughput.as_ref());
    let mut table = Table {
        name: name.into(),
        primary,
        indexes: Vec::new(),
        is_provisioned,
        on_demand_since: (!is_provisioned).then_some(now),
        expiry: None,
        expiry_changed_at: None,
        is_encrypted: is_encrypted(request.sse_specification.as_ref())?,
        is_strongly_consistent: false,
        loading: None,
        restored: None,
        sites: vec![Site {
            is_protected: request.deletion_protection_enabled.unwrap_or(false),
            class: request.table_class.clone(),
            ..Site::new(region, now)
        }],
    };
    for index in filled(&request.local_secondary_indexes, "LocalSecondaryIndexes")? {
        table.add_local_index(index, definitions)?;
    }
    for index in filled(&request.global_secondary_indexes, "GlobalSecondaryIndexes")? {
        table.add_global_index(index, definitions)?;
    }
    if table.attribute_definitions().len() != definitions.len() {
        return Err(invalid_parameter(if table.indexes.is_empty() {
            "Number of attributes in KeySchema does not exactly match number of attributes \
             defined in AttributeDefinitions"
                .into()
        } else {
            let used = table.attribute_definitions();
            format!(
                "Some AttributeDefinitions are not used. AttributeDefinitions: [{}], keys used: [{}]",
                names(definitions),
                names(&used)
            )
        }));
    }
    Ok(table)
}

fn names(definitions: &Definitions) -> String {
    definitions.iter().map(|it| it.attribute_name.as_str()).collect::<Vec<_>>().join(", ")
}

fn filled<'a, T>(list: &'a Option<Vec<T>>, member: &str) -> Result<&'a [T]> {
    match list.as_deref() {
        Some([]) => Err(invalid_parameter(format_args!("List of {member} is empty"))),
        list => Ok(list.unwrap_or_default()),
    }
}

fn too_many_global_indexes(limit: usize) -> DynamoError {
    invalid_parameter(format_args!(
        "GlobalSecondaryIndex count exceeds the per-table limit of {limit}"
    ))
}

pub fn needless_throughput() -> DynamoError {
    invalid_parameter(
        "Neither ReadCapacityUnits nor WriteCapacityUnits can be specified when BillingMode is \
         PAY_PER_REQUEST",
    )
}

pub fn missing_throughput() -> DynamoError {
    invalid_parameter(
        "ReadCapacityUnits and WriteCapacityUnits must both be specified when BillingMode is \
         PROVISIONED",
    )
}

pub fn units(throughput: &wire::ProvisionedThroughput) -> [i64; 2] {
    [throughput.read_capacity_units, throughput.write_capacity_units]
}

pub fn is_encrypted(specification: Option<&wire::SSESpecification>) -> Result<bool> {
    match specification.map(|it| (it.enabled.unwrap_or(false), it.sse_type.as_deref())) {
        Some((false, Some(_))) => {
            Err(invalid_parameter("SSEType can not be specified if Enabled is false"))
        }
        Some((true, Some("AES256"))) => Err(invalid_parameter("SSEType AES256 is not supported")),
        other => Ok(other.is_some_and(|(is_enabled, _)| is_enabled)),
    }
}

fn check_length(elements: &[wire::KeySchemaElement], path: &str, max: usize) -> Result<()> {
    if elements.len() <= max {
        return Ok(());
    }
    let quoted = elements.iter().take(20).map(|it| {
        format!("KeySchemaElement(attributeName={}, keyType={})", it.attribute_name, it.key_type)
    });
    let quoted = format!("[{}]", quoted.collect::<Vec<_>>().join(", "));
    Err(broken_constraint(&quoted, path, &format!("have length less than or equal to {max}")))
}

/// The partition key and the sort key have at most `parts_max` attributes each.
fn key_schema(
    elements: &[wire::KeySchemaElement],
    definitions: &Definitions,
    parts_max: usize,
) -> Result<KeySchema> {
    check_length(elements, "keySchema", 2 * parts_max)?;
    let attribute = |element: &wire::KeySchemaElement| {
        let defined = definitions.iter().find(|it| it.attribute_name == element.attribute_name)?;
        Some(KeyAttribute {
            name: element.attribute_name.clone(),
            kind: Kind::named(&defined.attribute_type)?,
        })
    };
    let Some(mut partition) = elements.iter().map(attribute).collect::<Option<Vec<_>>>() else {
        let keys: Vec<_> = elements.iter().map(|it| it.attribute_name.as_str()).collect();
        return Err(invalid_parameter(format_args!(
            "Some index key attributes are not defined in AttributeDefinitions. Keys: [{}], \
             AttributeDefinitions: [{}]",
            keys.join(", "),
            names(definitions)
        )));
    };
    if (1..partition.len()).any(|at| partition[..at].contains(&partition[at])) {
        return Err(invalid(
            "Both the Hash Key and the Range Key element in the KeySchema have the same name",
        ));
    }
    let hashed = elements.iter().take_while(|it| it.key_type == "HASH").count();
    let sort = partition.split_off(hashed);
    let fault = match hashed {
        0 => "The first KeySchemaElement is not a HASH key type",
        2.. if parts_max == 1 => "The second KeySchemaElement is not a RANGE key type",
        _ if elements[hashed..].iter().any(|it| it.key_type == "HASH") => {
            "All HASH key attributes must precede the RANGE key attributes"
        }
        _ if hashed.max(sort.len()) > parts_max => {
            "A key has at most 4 HASH and 4 RANGE attributes"
        }
        _ => return Ok(KeySchema { partition, sort }),
    };
    Err(invalid(format!("Invalid KeySchema: {fault}")))
}

impl Index {
    fn new(name: &str, scope: Scope, keys: KeySchema) -> Self {
        let (id, name, throughput) = (id::resource(), name.into(), Throughput::default());
        Self { id, name, scope, keys, included: None, throughput, is_backfilling: false }
    }
}

impl Throughput {
    /// A maximum of -1 is none.
    pub fn set_maxima(
        &mut self,
        given: Option<&wire::OnDemandThroughput>,
        is_provisioned: bool,
    ) -> Result<()> {
        let given =
            given.map_or([None; 2], |it| [it.max_read_request_units, it.max_write_request_units]);
        for (known, given) in self.on_demand_max.iter_mut().zip(given) {
            *known = maximum(given, *known)?;
            if is_provisioned && known.is_some() {
                return Err(invalid_parameter(
                    "OnDemandThroughput cannot be specified when the table BillingMode is PROVISIONED",
                ));
            }
        }
        Ok(())
    }

    pub fn set_warm(&mut self, given: Option<&wire::WarmThroughput>) {
        if let Some(given) = given {
            let [reads, writes] = self.warm;
            self.warm =
                [given.read_units_per_second.or(reads), given.write_units_per_second.or(writes)];
        }
    }
}

pub fn maximum(given: Option<i64>, known: Option<i64>) -> Result<Option<i64>> {
    match given {
        None => Ok(known),
        Some(-1) => Ok(None),
        Some(1..) => Ok(given),
        Some(_) => Err(invalid_parameter(
            "Requested maximum for OnDemandThroughput is outside of valid range",
        )),
    }
}

impl Table {
    pub fn add_local_index(
        &mut self,
        given: &wire::LocalSecondaryIndex,
        definitions: &Definitions,
    ) -> Result<()> {
        let (name, own) = (&given.index_name, &self.primary.keys);
        if own.sort.is_empty() {
            return Err(invalid_parameter(
                "Table KeySchema does not have a range key, which is required when specifying a \
                 LocalSecondaryIndex",
            ));
        }
        let keys = key_schema(&given.key_schema, definitions, 1)?;
        if keys.sort.is_empty() {
            return Err(invalid_parameter(format_args!(
                "Index KeySchema does not have a range key for index: {name}"
            )));
        }
        if keys.partition != own.partition {
            return Err(invalid_parameter(format_args!(
                "Index KeySchema does not have the same leading hash key as table KeySchema for \
                 index: {name}. index hash key: {}, table hash key: {}",
                keys.partition[0].name, own.partition[0].name
            )));
        }
        if self.indexes_of(Scope::Local).count() == LOCAL_INDEXES_MAX {
            return Err(invalid_parameter(format_args!(
                "Number of LocalSecondaryIndexes exceeds per-table limit of {LOCAL_INDEXES_MAX}"
            )));
        }
        self.add_index(Index::new(name, Scope::Local, keys), &given.projection)
    }

    pub fn add_global_index(
        &mut self,
        given: &wire::GlobalSecondaryIndex,
        definitions: &Definitions,
    ) -> Result<()> {
        if self.indexes_of(Scope::Global).count() == GLOBAL_INDEXES_MAX {
            return Err(too_many_global_indexes(GLOBAL_INDEXES_MAX));
        }
        let name = &given.index_name;
        let mut index = Index::new(
            name,
            Scope::Global,
            key_schema(&given.key_schema, definitions, KEY_PARTS_MAX)?,
        );
        index.throughput.provisioned = given.provisioned_throughput.as_ref().map(units);
        index.throughput.set_maxima(given.on_demand_throughput.as_ref(), self.is_provisioned)?;
        index.throughput.set_warm(given.warm_throughput.as_ref());
        self.add_index(index, &given.projection)?;
        self.check_billing()
    }

    fn add_index(&mut self, mut index: Index, projection: &wire::Projection) -> Result<()> {
        index.included =
            match (projection.projection_type.as_deref(), &projection.non_key_attributes) {
                (None, _) => return Err(invalid_parameter("Unknown ProjectionType: null")),
                (Some("INCLUDE"), None) => {
                    return Err(invalid_parameter(
                        "ProjectionType is INCLUDE, but NonKeyAttributes is not specified",
                    ));
                }
                (Some("INCLUDE"), names) => names.clone(),
                (Some(other), Some(_)) => {
                    return Err(invalid_parameter(format_args!(
                        "ProjectionType is {other}, but NonKeyAttributes is specified"
                    )));
                }
                (Some(other), None) => (other == "KEYS_ONLY").then(Vec::new),
            };
        if self.indexes.iter().any(|known| known.name == index.name) {
            return Err(invalid_parameter(format_args!("Duplicate index name: {}", index.name)));
        }
        self.indexes.push(index);
        let included: usize = self.indexes.iter().flat_map(|it| &it.included).map(Vec::len).sum();
        if included > INCLUDED_ATTRIBUTES_MAX {
            return Err(invalid_parameter(format_args!(
                "Number of projected attributes in all indexes exceeds limit of \
                 {INCLUDED_ATTRIBUTES_MAX}, number of projected attributes:{included}"
            )));
        }
        Ok(())
    }

    /// Its global indexes must be billed as it is.
    pub fn check_billing(&self) -> Result<()> {
        let is_astray =
            |index: &&Index| index.throughput.provisioned.is_some() != self.is_provisioned;
        let Some(Index { name, .. }) = self.indexes_of(Scope::Global).find(is_astray) else {
            return Ok(());
        };
        Err(invalid_parameter(match self.is_provisioned {
            true => format!("ProvisionedThroughput must be specified for index: {name}"),
            false => format!(
                "ProvisionedThroughput should not be specified for index: {name} when BillingMode \
                 is PAY_PER_REQUEST"
            ),
        }))
    }

    pub fn check_quotas(&self) -> Result<()> {
        if self.indexes_of(Scope::Global).count() > GLOBAL_INDEXES_QUOTA {
            return Err(too_many_global_indexes(GLOBAL_INDEXES_QUOTA));
        }
        let throughputs = self.indexes.iter().chain([&self.primary]).map(|index| &index.throughput);
        match throughputs.flat_map(|it| it.provisioned).flatten().max() {
            Some(units) if units > TABLE_UNITS_QUOTA => Err(DynamoError::LimitExceeded(format!(
                "Subscriber limit exceeded: Provisioned throughput of {units} units exceeds the \
                 per-table limit of {TABLE_UNITS_QUOTA}"
            ))),
            _ => Ok(()),
        }
    }
}
