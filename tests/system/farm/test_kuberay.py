from pathlib import Path

import yaml


def test_the_submitter_has_the_heads_image_and_restrictions():
    """KubeRay's default has only the image."""
    job, _ = yaml.safe_load_all((Path(__file__).parents[3] / "deploy/kubernetes/study.yaml").read_text())
    head = job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]
    submitter = job["spec"]["submitterPodTemplate"]["spec"]
    assert submitter["restartPolicy"] == "Never"  # a Job refuses the default
    for key in ("runAsNonRoot", "seccompProfile"):
        assert submitter["securityContext"][key] == head["securityContext"][key]
    for key in ("image", "securityContext"):
        assert submitter["containers"][0][key] == head["containers"][0][key]
    assert submitter.get("imagePullSecrets") == head.get("imagePullSecrets")
