from dist_rte.jobs.tuning import tune
from dist_rte.storage import Location
from harness.driver import DriverProcess

SETTINGS = {"model": "rte", "manifold": "H4xH4", "epochs": 300}


def test_trials_run_on_the_cluster_and_the_study_resumes_on_one_machine(cluster, s3_url, data, out):
    job = cluster.job_environment
    with DriverProcess(
        "tune", data=data, out=f"{s3_url}/study", trials=6, environment=job, **SETTINGS
    ) as driver:
        driver.wait_for("trials at once: 2")
        summary = driver.summary()
    assert summary["trials"] == 6
    assert summary["defaults"] == tune(data, out, trials=1, **SETTINGS)["defaults"]
    assert tune(data, f"{s3_url}/study", trials=7, **SETTINGS)["trials"] == 7
    assert b"lr = " in Location.of(summary["config"]).read()
