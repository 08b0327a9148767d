//! The search for tables in all databases.

use std::sync::Arc;

use lakeyard_base::Caller;
use lakeyard_base::arn::ACCOUNT_ID;
use lakeyard_catalog::{Table, TableDefinition};
use lakeyard_protocol::{Access, Operation, paging};

use super::{lists_own, own_catalog};
use crate::Glue;
use crate::convert::all;
use crate::error::{Result, invalid, unsupported};
use crate::wire::{PropertyPredicate, SearchTablesRequest, SearchTablesResponse};

/// Whether a name, description, column or parameter contains `text`, or is it if it is in quotes.
fn mentions(table: &Table, text: &str) -> bool {
    let TableDefinition { name, description, owner, partition_keys, parameters, .. } =
        &table.definition;
    let columns = table.definition.columns().iter().chain(partition_keys);
    let mut fields = [name, &table.database]
        .into_iter()
        .chain(description)
        .chain(owner)
        .chain(parameters.values())
        .chain(columns.flat_map(|column| column.comment.iter().chain([&column.name])))
        .map(|field| field.to_lowercase());
    match text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(exact) => fields.any(|field| field == exact),
        None => fields.any(|field| field.contains(text)),
    }
}

/// The key and value of a filter, in lower case.
fn filter(PropertyPredicate { key, value, .. }: PropertyPredicate) -> Result<(String, String)> {
    let (key, value) =
        key.zip(value).ok_or_else(|| invalid("A filter needs a Key and a Value."))?;
    match key.to_lowercase() {
        time if time.ends_with("time") => Err(unsupported(format!("a filter on {key}"))),
        key => Ok((key, value.to_lowercase())),
    }
}

/// A filter's value is the whole field, or one of the words that punctuation cuts it into.
fn passes(table: &Table, (key, value): &(String, String)) -> bool {
    let definition = &table.definition;
    let field = match key.as_str() {
        "name" => Some(definition.name.as_str()),
        "databasename" => Some(table.database.as_str()),
        "catalogid" => Some(ACCOUNT_ID),
        "createdby" => Some(table.created_by.as_str()),
        "description" => definition.description.as_deref(),
        "owner" => definition.owner.as_deref(),
        "tabletype" => definition.table_type.as_deref(),
        _ => {
            let mut parameters = definition.parameters.iter();
            parameters
                .find(|(name, _)| name.eq_ignore_ascii_case(key))
                .map(|(_, text)| text.as_str())
        }
    };
    field.map(str::to_lowercase).is_some_and(|field| {
        field == *value
            || field.split(|mark: char| !mark.is_alphanumeric()).any(|word| word == value)
    })
}

impl Operation<Glue> for SearchTablesRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<SearchTablesResponse> {
        let start: (String, String) =
            paging::start(self.next_token.as_deref())?.unwrap_or_default();
        let filters: Vec<_> =
            self.filters.into_iter().flatten().map(filter).collect::<Result<_>>()?;
        let text = self.search_text.unwrap_or_default().to_lowercase();
        glue.read(caller, move |glue, snapshot, caller| {
            let tables = glue.catalog.all_tables(snapshot, caller, (&start.0, &start.1))?;
            let wanted = |table: &Table| {
                lists_own(&self.resource_share_type)
                    && mentions(table, &text)
                    && filters.iter().all(|filter| passes(table, filter))
            };
            let key = |next: Table| (next.database, next.definition.name);
            let (page, next_token) = paging::take(tables, self.max_results, wanted, key)?;
            Ok(SearchTablesResponse { table_list: Some(all(page)), next_token })
        })
        .await
    }
}
