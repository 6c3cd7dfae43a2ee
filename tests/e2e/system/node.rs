//! A cluster of one real node. The test that asks for it runs again inside new namespaces, which
//! `node.sh` prepares.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::lab::{Cluster, Process, eventually, run, shipped, tool};

/// Set only inside the namespaces, to the name of the pods' cgroup.
const CGROUP: &str = "TENURE_TEST_CGROUP";
/// On the pods' bridge.
const ADDRESS: &str = "10.244.0.1";
const SANDBOX_IMAGE: &str = "localhost/sandbox:1";
/// Each program's token is its name.
const TOKENS: &str = "admin,admin,1,system:masters
kube-controller-manager,system:kube-controller-manager,2
kube-scheduler,system:kube-scheduler,3
kube-proxy,system:kube-proxy,4
kubelet,system:node:only,5,system:nodes
";

pub struct Node {
    daemons: Vec<Process>,
    pub cluster: Cluster,
}

impl Node {
    /// Call it as the whole body of an ignored test.
    pub fn run(test: impl FnOnce(&Self)) {
        match std::env::var(CGROUP) {
            Ok(cgroup) => test(&Self::start(&cgroup)),
            Err(_) => run_this_test_in_namespaces(),
        }
    }

    fn start(cgroup: &str) -> Self {
        fs::write("/run/tokens.csv", TOKENS).unwrap();
        let cluster = Cluster::with_flags(&format!(
            "--bind-address=0.0.0.0 --advertise-address={ADDRESS} --endpoint-reconciler-type=lease \
             --token-auth-file=/run/tokens.csv --authorization-mode=Node,RBAC --disable-admission-plugins= \
             --kubelet-preferred-address-types=InternalIP"
        ));
        let mut node = Self {
            daemons: Vec::new(),
            cluster,
        };
        node.start_containerd();
        let kubelet = json!({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock", "cgroupRoot": format!("/{cgroup}"),
            "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
            "authorization": {"mode": "AlwaysAllow"}, "volumePluginDir": "/run/volume-plugins", "resolvConf": "",
            "failSwapOn": false, "evictionHard": {"memory.available": "100Mi"},
            // Raising either takes a capability that root lacks in a container.
            "oomScoreAdj": 0, "maxOpenFiles": 1024});
        fs::write("/run/kubelet.json", kubelet.to_string()).unwrap();
        for (program, flags) in [
            (
                "kube-controller-manager",
                "--secure-port=0 --leader-elect=false --use-service-account-credentials --root-ca-file=apiserver.crt \
                 --flex-volume-plugin-dir=/run/volume-plugins",
            ),
            ("kube-scheduler", "--secure-port=0 --leader-elect=false"),
            (
                "kubelet",
                &format!("--config=/run/kubelet.json --hostname-override=only --node-ip={ADDRESS}"),
            ),
            // The size of the conntrack table is the host's setting.
            (
                "kube-proxy",
                "--hostname-override=only --conntrack-max-per-core=0 --oom-score-adj=0",
            ),
        ] {
            let kubeconfig = node.cluster.write_kubeconfig(program, program);
            node.daemons.push(node.cluster.spawn(
                program,
                &format!("--kubeconfig={} {flags}", kubeconfig.display()),
            ));
        }
        eventually("the node to take pods", || {
            node.cluster
                .admin()
                .find("/api/v1/nodes/only")
                .is_some_and(|node| node["spec"]["taints"].is_null())
        });
        node
    }

    fn start_containerd(&mut self) {
        let bridge = json!({"type": "bridge", "bridge": "pods", "isDefaultGateway": true,
            "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}});
        fs::create_dir("/run/networks").unwrap();
        let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]});
        fs::write("/run/networks/pods.conflist", network.to_string()).unwrap();
        let configuration = format!(
            r#"version = 2
            plugins."io.containerd.internal.v1.opt".path = "/run/opt"
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{SANDBOX_IMAGE}"
            restrict_oom_score_adj = true
            cni.bin_dir = "/usr/lib/cni"
            cni.conf_dir = "/run/networks"
            "#
        );
        fs::write("/run/containerd.toml", configuration).unwrap();
        let log = self.cluster.file("containerd.log");
        self.daemons.push(Process::start(
            Command::new("containerd").arg("--config=/run/containerd.toml"),
            &log,
        ));
        eventually("containerd", || {
            run(Command::new("ctr").arg("version")).code == Some(0)
        });
        let busybox = run(Command::new("sh").args(["-c", "command -v busybox"]))
            .succeeded()
            .out;
        import(
            SANDBOX_IMAGE,
            Path::new(busybox.trim()),
            "busybox",
            &json!({"Cmd": ["/busybox", "sleep", "1d"]}),
        );
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let tails =
                "tail -n 15 containerd.log kubelet.log kube-proxy.log /var/log/pods/*/*/*.log";
            eprintln!(
                "{}",
                run(self.cluster.command("sh").args(["-c", tails])).out
            );
        }
    }
}

/// Gives containerd an image with `program` at `/name`, and the shared libraries that it needs.
pub fn import(image: &str, program: &Path, name: &str, config: &Value) {
    let folder = tempfile::tempdir().unwrap();
    let (root, archive) = (folder.path().join("root"), folder.path().join("image.tar"));
    let linked = run(Command::new("ldd").arg(program)).out;
    let libraries = linked
        .split_whitespace()
        .filter_map(|word| Some((Path::new(word), word.strip_prefix('/')?)));
    for (source, target) in libraries.chain([(program, name)]) {
        run(Command::new("install")
            .arg("-D")
            .arg(source)
            .arg(root.join(target)))
        .succeeded();
    }
    let in_folder = |script| {
        run(Command::new("sh")
            .args(["-ec", script])
            .current_dir(&folder))
        .succeeded()
        .out
    };
    let digest = in_folder("tar -cf layer.tar -C root .; sha256sum layer.tar | head -c 64");
    let architecture = if cfg!(target_arch = "aarch64") {
        "arm64"
    } else {
        "amd64"
    };
    let config = json!({"os": "linux", "architecture": architecture, "config": config,
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]}});
    let manifest = json!([{"RepoTags": [image], "Config": "config.json", "Layers": ["layer.tar"]}]);
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    fs::write(folder.path().join("manifest.json"), manifest.to_string()).unwrap();
    in_folder("tar -cf image.tar manifest.json config.json layer.tar");
    run(Command::new("ctr")
        .args(["--namespace=k8s.io", "images", "import"])
        .arg(archive))
    .succeeded();
}

fn run_this_test_in_namespaces() {
    assert!(
        Path::new("/sys/fs/cgroup/cpuset/cpuset.cpus").exists(),
        "this test needs cgroup v1"
    );
    // Nothing can be downloaded inside.
    for program in ["etcd", "kube-apiserver", "kubectl", "kubelet"] {
        tool(program);
    }
    let cgroup = format!("tenure-test-{}", std::process::id());
    let mut command = Command::new("unshare");
    command.args([
        "--net",
        "--mount",
        "--uts",
        "--ipc",
        "--cgroup",
        "--pid",
        "--kill-child",
        "--mount-proc",
        "bash",
    ]);
    command
        .arg(shipped("tests/e2e/system/node.sh"))
        .arg(&cgroup)
        .arg(std::env::current_exe().unwrap());
    command
        .args([
            "--ignored",
            "--nocapture",
            "--exact",
            std::thread::current().name().unwrap(),
        ])
        .env(CGROUP, &cgroup);
    let path = std::env::var("PATH").unwrap();
    command.env("PATH", format!("{path}:/usr/sbin:/sbin"));
    for proxy in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
        command.env_remove(proxy);
    }
    let inside = run(&mut command);
    // Cgroups are the one thing that outlives the namespaces.
    for line in fs::read_to_string("/proc/self/cgroup").unwrap().lines() {
        let mut parts = line.splitn(3, ':').skip(1);
        let (controllers, own) = (parts.next().unwrap(), parts.next().unwrap());
        remove_cgroup(&PathBuf::from(format!("/sys/fs/cgroup/{controllers}{own}")).join(&cgroup));
    }
    print!("{}", inside.succeeded().says(&["1 passed"]).out);
}

fn remove_cgroup(path: &Path) {
    let Ok(children) = fs::read_dir(path) else {
        return;
    };
    children.for_each(|child| remove_cgroup(&child.unwrap().path()));
    eventually("a cgroup to empty", || fs::remove_dir(path).is_ok());
}
