//! A table of the lake as Redshift's queries see it.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlanBuilder, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};
use lakeyard_sql::{Result, Table, TableColumn, Type};

use super::types::{as_redshift, redshift_type};

/// Only columns that lie otherwise in Arrow are computed, so filters on the others reach the scan.
pub fn for_redshift(Table { columns, hidden, provider }: Table, name: &str) -> Result<Table> {
    let hidden = Vec::from_iter(
        hidden.into_iter().filter(|it| matches!(&*it.name, "$path" | "$size" | "$file_size")),
    );
    let renamed = |name: &str| String::from(if name == "$file_size" { "$size" } else { name });
    let value = |TableColumn { name, ty }: &TableColumn| {
        let column = Expr::Column(Column::new_unqualified(name));
        match redshift_type(ty).arrow() == ty.arrow() {
            true if *name == renamed(name) => column,
            true => column.alias(renamed(name)),
            false => {
                let signature = Signature::any(1, Volatility::Immutable);
                ScalarUDF::from(AsRedshift { from: ty.clone(), signature })
                    .call(vec![column])
                    .alias(name)
            }
        }
    };
    let values: Vec<_> = columns.iter().chain(&hidden).map(value).collect();
    let provider = match values.iter().all(|value| matches!(value, Expr::Column(_))) {
        true => provider,
        false => {
            let scan = LogicalPlanBuilder::scan(
                datafusion::common::TableReference::bare(name),
                provider_as_source(provider),
                None,
            )?;
            Arc::new(ViewTable::new(scan.project(values)?.build()?, None))
        }
    };
    let shown = |all: &[TableColumn]| {
        all.iter().map(|it| TableColumn::new(renamed(&it.name), redshift_type(&it.ty))).collect()
    };
    Ok(Table { columns: shown(&columns), hidden: shown(&hidden), provider })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct AsRedshift {
    from: Type,
    signature: Signature,
}

impl ScalarUDFImpl for AsRedshift {
    fn name(&self) -> &str {
        "external_value"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> PlanResult<DataType> {
        Ok(redshift_type(&self.from).arrow())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> PlanResult<ColumnarValue> {
        let array = call.args[0].to_array(call.number_rows)?;
        Ok(ColumnarValue::Array(as_redshift(&array, &self.from)?))
    }
}
