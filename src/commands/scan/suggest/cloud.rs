//! Which kinds stand for cloud resources. `cloud.yaml` has the names.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::fields::documents;
use crate::k8s::catalog::Served;
use crate::policy::Glob;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Provider {
    name: String,
    category: Option<String>,
    #[serde(default)]
    resources: Vec<String>,
    #[serde(default)]
    except: Vec<String>,
}

/// Empty if the file cannot be read, which fails a test.
static PROVIDERS: LazyLock<Vec<Provider>> = LazyLock::new(|| {
    let document = documents::parse(include_str!("cloud.yaml"));
    let document = document.ok().and_then(|mut documents| documents.pop());
    serde_json::from_value(document.unwrap_or_default()).unwrap_or_default()
});

impl Provider {
    fn has(&self, served: &Served) -> bool {
        if let Some(category) = &self.category {
            return served.categories.contains(category);
        }
        let name = served.name();
        any_matches(&self.resources, &name) && !any_matches(&self.except, &name)
    }
}

fn any_matches(patterns: &[String], name: &str) -> bool {
    patterns
        .iter()
        .any(|pattern| Glob::new(pattern).matches(name))
}

/// The name of the project whose controller makes a cloud resource for each object of this kind.
pub(super) fn provider_of(served: &Served) -> Option<&'static str> {
    let provider = PROVIDERS.iter().find(|provider| provider.has(served))?;
    Some(&provider.name)
}
