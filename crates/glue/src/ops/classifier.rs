//! Classifiers. Policies cannot name one, so each action is on `*`.

use std::sync::Arc;

use lakeyard_base::Caller;
use lakeyard_protocol::{Access, Operation, paging};
use lakeyard_store::Transaction;

use super::{Choices, choice, spelled};
use crate::Glue;
use crate::classifier::{self, CsvRule, Rule};
use crate::convert::all;
use crate::error::{GlueError, Result, invalid};
use crate::wire::*;

const HEADER: Choices<Option<bool>> =
    &[("UNKNOWN", None), ("PRESENT", Some(true)), ("ABSENT", Some(false))];
const SERDE: Choices<Option<bool>> =
    &[("None", None), ("OpenCSVSerDe", Some(true)), ("LazySimpleSerDe", Some(false))];

impl CsvOptions {
    /// `rule` with the options that are given.
    fn over(self, rule: CsvRule) -> CsvRule {
        let mark = |text: Option<String>| text?.chars().next();
        CsvRule {
            delimiter: mark(self.delimiter).or(rule.delimiter),
            quote: mark(self.quote_symbol).or(rule.quote),
            has_header: choice(HEADER, self.contains_header).unwrap_or(rule.has_header),
            header: self.header.unwrap_or(rule.header),
            disable_value_trimming: self
                .disable_value_trimming
                .unwrap_or(rule.disable_value_trimming),
            allow_single_column: self.allow_single_column.unwrap_or(rule.allow_single_column),
            open_csv: choice(SERDE, self.serde).unwrap_or(rule.open_csv),
        }
    }
}

impl From<classifier::Classifier> for Classifier {
    fn from(stored: classifier::Classifier) -> Self {
        let (name, version) = (stored.name, Some(stored.version));
        let (creation_time, last_updated) = (Some(stored.created_at), Some(stored.updated_at));
        match stored.rule {
            Rule::Json { path: json_path } => {
                let json = JsonClassifier { name, creation_time, last_updated, version, json_path };
                Self { json_classifier: Some(json), ..Self::default() }
            }
            Rule::Grok { classification, pattern: grok_pattern, custom_patterns } => {
                let grok = GrokClassifier {
                    name,
                    classification,
                    creation_time,
                    last_updated,
                    version,
                    grok_pattern,
                    custom_patterns,
                };
                Self { grok_classifier: Some(grok), ..Self::default() }
            }
            Rule::Csv(rule) => {
                let csv_options = CsvOptions {
                    delimiter: rule.delimiter.map(String::from),
                    quote_symbol: rule.quote.map(String::from),
                    contains_header: spelled(HEADER, rule.has_header),
                    header: Some(rule.header),
                    disable_value_trimming: Some(rule.disable_value_trimming),
                    allow_single_column: Some(rule.allow_single_column),
                    serde: spelled(SERDE, rule.open_csv),
                };
                let csv = CsvClassifier { name, creation_time, last_updated, version, csv_options };
                Self { csv_classifier: Some(csv), ..Self::default() }
            }
        }
    }
}

fn not_one() -> GlueError {
    invalid(
        "The request must have exactly one of CsvClassifier, JsonClassifier and GrokClassifier.",
    )
}

fn save(transaction: &mut Transaction, caller: &Caller, new: classifier::Classifier) -> Result<()> {
    new.rule.compile()?;
    Ok(transaction.put(&classifier::Classifier::key(&caller.region, &new.name), &new)?)
}

impl Operation<Glue> for CreateClassifierRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        Ok(vec![Access::new("glue:CreateClassifier", "*")])
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<CreateClassifierResponse> {
        let (name, rule) = match (self.csv_classifier, self.json_classifier, self.grok_classifier) {
            (Some(csv), None, None) => {
                (csv.name, Rule::Csv(csv.csv_options.over(CsvRule::default())))
            }
            (None, Some(json), None) => (json.name, Rule::Json { path: json.json_path }),
            (None, None, Some(grok)) => {
                let CreateGrokClassifierRequest {
                    name,
                    classification,
                    grok_pattern,
                    custom_patterns,
                } = grok;
                (name, Rule::Grok { classification, pattern: grok_pattern, custom_patterns })
            }
            _ => return Err(not_one()),
        };
        let now = glue.store.clock().now();
        let new =
            classifier::Classifier { name, version: 1, created_at: now, updated_at: now, rule };
        glue.write(caller, move |_, transaction, caller| {
            match transaction.get(&classifier::Classifier::key(&caller.region, &new.name))? {
                Some(_) => Err(GlueError::Exists("Classifier", new.name)),
                None => save(transaction, caller, new),
            }
        })
        .await?;
        Ok(CreateClassifierResponse {})
    }
}

impl Operation<Glue> for UpdateClassifierRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        Ok(vec![Access::new("glue:UpdateClassifier", "*")])
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<UpdateClassifierResponse> {
        let name = match (&self.csv_classifier, &self.json_classifier, &self.grok_classifier) {
            (Some(csv), None, None) => csv.name.clone(),
            (None, Some(json), None) => json.name.clone(),
            (None, None, Some(grok)) => grok.name.clone(),
            _ => return Err(not_one()),
        };
        glue.write(caller, move |glue, transaction, caller| {
            let old = classifier::Classifier::find(transaction, &caller.region, &name)?;
            let rule =
                match (old.rule, self.csv_classifier, self.json_classifier, self.grok_classifier) {
                    (Rule::Csv(rule), Some(csv), ..) => Rule::Csv(csv.csv_options.over(rule)),
                    (Rule::Json { path }, _, Some(json), _) => {
                        Rule::Json { path: json.json_path.unwrap_or(path) }
                    }
                    (Rule::Grok { classification, pattern, custom_patterns }, .., Some(grok)) => {
                        Rule::Grok {
                            classification: grok.classification.unwrap_or(classification),
                            pattern: grok.grok_pattern.unwrap_or(pattern),
                            custom_patterns: grok.custom_patterns.or(custom_patterns),
                        }
                    }
                    _ => return Err(invalid(format!("Classifier {name} is of another kind."))),
                };
            let (version, updated_at) = (old.version + 1, glue.store.clock().now());
            save(transaction, caller, classifier::Classifier { rule, version, updated_at, ..old })
        })
        .await?;
        Ok(UpdateClassifierResponse {})
    }
}

impl Operation<Glue> for GetClassifierRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        Ok(vec![Access::new("glue:GetClassifier", "*")])
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<GetClassifierResponse> {
        let found =
            classifier::Classifier::find(&glue.store.snapshot(), &caller.region, &self.name)?;
        Ok(GetClassifierResponse { classifier: Some(found.into()) })
    }
}

impl Operation<Glue> for GetClassifiersRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        Ok(vec![Access::new("glue:GetClassifiers", "*")])
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<GetClassifiersResponse> {
        let start: String = paging::start(self.next_token.as_deref())?.unwrap_or_default();
        let (snapshot, key) = (glue.store.snapshot(), classifier::Classifier::key);
        let entries = snapshot.entries(&key(&caller.region, ""), &key(&caller.region, &start));
        let stored = entries.map(|entry| entry?.record());
        let (page, next_token) =
            paging::take(stored, self.max_results, |_| true, |next| next.name)?;
        Ok(GetClassifiersResponse { classifiers: Some(all(page)), next_token })
    }
}

impl Operation<Glue> for DeleteClassifierRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        Ok(vec![Access::new("glue:DeleteClassifier", "*")])
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<DeleteClassifierResponse> {
        glue.write(caller, move |_, transaction, caller| {
            classifier::Classifier::find(transaction, &caller.region, &self.name)?;
            transaction.delete(&classifier::Classifier::key(&caller.region, &self.name));
            Ok(DeleteClassifierResponse {})
        })
        .await
    }
}
