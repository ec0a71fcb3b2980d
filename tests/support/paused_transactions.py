"""Functions for `vokenlab shell` that pause in a transaction, before it refers to any job.

Each prints "paused", and continues after reading a line from standard input.
"""

import sys

from tests.support.database import get_user, launch_toy_study, run_ready_jobs
from tests.support.toy_study import ToySettings
from webapp.reports import snapshots
from webapp.studies import control
from webapp.studies.launching import save_config
from webapp.studies.models import Config


def pause_before_call(namespace, function_name):
    function = getattr(namespace, function_name)

    def pause_and_call(*args, **kwargs):
        print("paused", flush=True)
        sys.stdin.readline()
        return function(*args, **kwargs)

    setattr(namespace, function_name, pause_and_call)


def launch_study_with_pause():
    """Launch a study that reuses three jobs which no study refers to.

    They are finished, because the launch holds row locks on unfinished jobs anyway.
    """
    study = launch_toy_study(length=3)
    run_ready_jobs()
    control.delete_study(study)
    pause_before_call(control, "replace_jobs")
    launch_toy_study(length=3)


def freeze_report_with_pause():
    study = launch_toy_study(length=3)
    pause_before_call(snapshots, "describe_provenance")
    snapshots.freeze_report(study, get_user("member"))


def save_toy_config():
    """The request that overlaps with `save_config_with_pause`. It does not pause."""
    save_config("toy", "toy", ToySettings(), get_user("admin"))


def save_config_with_pause():
    pause_before_call(Config.objects, "create")
    save_toy_config()
