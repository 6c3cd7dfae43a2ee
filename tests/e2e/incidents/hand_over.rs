//! Hand-overs to and from the managers that claim without marks.

use serde_json::json;

use super::{edit, on_call_in, tenure, user};
use crate::lab::objects::{APPS, cfg, config_map, with};

#[test]
fn every_kind_of_claim_can_be_handed_over() {
    let by_name = |name| json!({"name": name, "subjects": user(name), "fieldManagers": [name], "claim": {"byFieldManager": true}});
    let managers = json!([{"name": "flux", "preset": "Flux"}, {"name": "hpa", "preset": "Autoscaler"}, by_name("ci"), by_name("cd"),
        {"name": "operator", "subjects": user("operator"), "claim": {"controller": "Widget.example.com"}}]);
    let oncall = on_call_in("new-holders", &json!({"managers": managers}));
    let owner = oncall.create(&crate::lab::objects::widget()).passed();
    let reference = json!({"apiVersion": "example.com/v1", "kind": "Widget", "name": "toy", "uid": owner["metadata"]["uid"], "controller": true});
    let changed = config_map("cfg", &json!({"a": "2"}));
    let child = with(
        &cfg(),
        &json!({"metadata": {"ownerReferences": [reference]}}),
    );
    oncall.flux(&cfg()).passed();
    tenure(&oncall, "hand-over cm/cfg --to=hpa")
        .ended(2)
        .says(&["cannot claim an object"]);

    // Without an offer, applying the same values takes nothing.
    oncall.by("ci").apply("ci", &cfg()).passed();
    edit(&oncall, "cfg").denied(&[APPS]);
    for (new_holder, manifest) in [
        ("ci", &cfg()),
        ("cd", &changed),
        ("operator:Widget/toy", &child),
    ] {
        let name = new_holder.split(':').next().unwrap();
        tenure(&oncall, &format!("hand-over cm/cfg --to={new_holder}")).succeeded();
        let stored = oncall
            .by(name)
            .apply(name, manifest)
            .warned(&["[HandedOver]"]);
        assert!(
            stored["metadata"]["labels"].is_null() && stored["metadata"]["annotations"].is_null(),
            "{stored}"
        );
        edit(&oncall, "cfg").denied(&[&format!("held by {new_holder}")]);
        tenure(&oncall, &format!("hand-over cm/cfg --to={new_holder}"))
            .succeeded()
            .says(&["is already held"]);
    }
    tenure(&oncall, "hand-over cm/cfg --to=ci")
        .ended(2)
        .says(&["holds it as its controller"]);
    tenure(
        &oncall,
        &format!("hand-over cm --holder=operator:Widget/toy --to={APPS}"),
    )
    .succeeded();
    oncall.flux(&changed).warned(&["[HandedOver]"]);
    edit(&oncall, "cfg").denied(&[APPS]);
}
