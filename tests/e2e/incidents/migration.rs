//! Stepping in on all that a holder has, or on what is in a file.

use serde_json::{Value, json};

use super::{argo, edit, guarding, on_call_in, shared, tenure, unlocks_in, user};
use crate::lab::objects::{FLUX, cfg, config_map, in_kustomization, service, web, with};
use crate::lab::{Api, run_with_input};

fn apply_as(kustomization: &str, api: &Api<'_>, object: &Value) {
    api.by(FLUX)
        .apply(
            "kustomize-controller",
            &in_kustomization(kustomization, object),
        )
        .passed();
}

#[test]
fn one_command_migrates_a_holder_and_can_be_run_again() {
    let east = on_call_in("east", &json!({}));
    let west = on_call_in("west", &json!({"breakGlass": user("west-team")}));
    let objects = [
        (&east, cfg()),
        (&east, service()),
        (&east, web("app:1")),
        (&west, cfg()),
    ];
    for (api, object) in &objects {
        apply_as("moving", api, object);
    }
    apply_as("staying", &east, &config_map("other", &json!({"a": "1"})));
    let migrate = "hand-over --holder=flux:kustomization/flux-system/moving --to=argocd:shop";
    let everywhere = || tenure(&east, &format!("{migrate} -A"));

    tenure(&east, &format!("{migrate} --dry-run"))
        .succeeded()
        .says(&["3 done, 0 refused, 0 failed"]);
    everywhere().ended(1).says(&[
        "[1/4] configmaps/cfg -n east may be taken over by argocd:shop",
        "[4/4] deployments.apps/web -n east may be taken over",
        "3 done, 1 refused, 0 failed. refused: configmaps/cfg -n west",
    ]);
    shared().0.adopt(&guarding("west", &json!({})));
    everywhere().succeeded().says(&[
        "-n east is already offered",
        "-n west may be taken over",
        "4 done",
    ]);

    east.by(FLUX)
        .delete("configmaps/cfg")
        .denied(&["[MovePending]"]);
    for (api, object) in &objects {
        argo(api, object).warned(&["[HandedOver]"]);
    }
    edit(&west, "cfg").denied(&["argocd:shop"]);
    argo(&east, &config_map("other", &json!({"a": "1"}))).denied(&["[Takeover]"]);
    everywhere().succeeded().says(&["holds no object"]);
}

#[test]
fn a_holder_or_a_file_chooses_what_is_unlocked_and_released() {
    let oncall = on_call_in("bulk", &json!({}));
    let named = |name| config_map(name, &json!({"a": "1"}));
    for (kustomization, name) in [("one", "a"), ("one", "b"), ("two", "c")] {
        apply_as(kustomization, &oncall, &named(name));
    }
    let are_open = || ["a", "b", "c"].map(|name| edit(&oncall, name).is_allowed());
    let one = "--holder=flux:kustomization/flux-system/one";

    tenure(&oncall, "unlock --holder=argocd --reason=x")
        .ended(2)
        .says(&["argocd holds no object in namespace bulk"]);
    tenure(&oncall, "unlock --holder=flx --reason=x")
        .ended(2)
        .says(&["no policy has a manager"]);
    tenure(&oncall, &format!("unlock {one} --reason=x")).succeeded();
    assert_eq!(are_open(), [true, true, false]);
    tenure(&oncall, &format!("lock {one}")).succeeded();
    assert_eq!(unlocks_in(&oncall).len(), 0);

    let elsewhere = with(&named("a"), &json!({"metadata": {"namespace": "east"}}));
    let unserved = with(&named("a"), &json!({"kind": "Nonsense"}));
    let manifests = [named("absent"), elsewhere, unserved, named("c"), named("c")]
        .map(|one| one.to_string())
        .join("\n");
    let from_a_file =
        |arguments: &[&str]| run_with_input(oncall.tenure(arguments).args(["-f", "-"]), &manifests);
    let report = from_a_file(&["unlock", "--reason=x", "-o=json"]).ended(2);
    assert_eq!(report.json()["objects"].as_array().unwrap().len(), 4);
    report.says(&[
        "1 done, 0 refused, 3 failed",
        "was not found",
        "names namespace east",
        "does not serve this kind",
    ]);
    assert_eq!(are_open(), [false, false, true]);
    from_a_file(&["lock"])
        .ended(2)
        .says(&["configmaps/c -n bulk locked"]);

    tenure(&oncall, &format!("release cm {one}"))
        .succeeded()
        .says(&["2 done"]);
    assert_eq!(are_open(), [true, true, false]);
}
