"""Fixtures: a real Slurm of one node on loopback, and a stand-in for PBS."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import ENVIRONMENT, TESTS, wait_until

JOBS = TESTS.parent / "jobs"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def configuration(folder):
    host = socket.gethostname().split(".")[0]
    return f"""
        ClusterName=pytemper
        SlurmctldHost={host}(127.0.0.1)
        SlurmctldPort={free_port()}
        SlurmdPort={free_port()}
        CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
        SlurmUser=root
        AuthInfo=socket={folder}/munge.socket,cred_expire=5
        StateSaveLocation={folder}/state
        SlurmdSpoolDir={folder}/spool
        SlurmctldPidFile={folder}/slurmctld.pid
        SlurmdPidFile={folder}/slurmd.pid
        ProctrackType=proctrack/linuxproc
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU
        SlurmdParameters=config_overrides
        SchedulerParameters=sched_interval=1,batch_sched_delay=0
        MailProg=/bin/true
        ReturnToService=2
        NodeName={host} NodeAddr=127.0.0.1 CPUs=16
        PartitionName=all Nodes={host} Default=YES State=UP
    """


class Slurm:
    def __init__(self, folder):
        self.environment = ENVIRONMENT | {"SLURM_CONF": str(folder / "slurm.conf")}

    def __call__(self, *words, cwd=None, **variables):
        options = {"cwd": cwd, "env": self.environment | variables, "text": True, "timeout": 90}
        return subprocess.check_output(list(map(str, words)), **options).strip()

    def submit(self, script, job, *options, batch=(), **variables):
        words = "sbatch", "--parsable", *batch, JOBS / script, job.name, *options
        return self(*words, cwd=job.parent, **variables)

    def outcome(self, number):
        """Once it has left the queue: the state, restarts and exit status of each task."""
        wait_until(lambda: not self("squeue", "-h", "-j", number), timeout=300, nap=0.3)
        lines = self("scontrol", "-o", "show", "job", number).splitlines()
        tasks = [dict(word.partition("=")[::2] for word in line.split()) for line in lines]
        return [(task["JobState"], int(task["Restarts"]), task["ExitCode"]) for task in tasks]


@pytest.fixture(scope="module")
def slurm():
    if os.geteuid() or not all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged"))):
        pytest.skip("needs root, and Debian's slurmctld, slurmd, slurm-client and munge")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        (folder / "slurm.conf").write_text(configuration(folder))
        slurm = Slurm(folder)

        def daemon(*words):
            process = stack.enter_context(subprocess.Popen(words, env=slurm.environment))
            stack.callback(process.terminate)

        slurm("mungekey", "-c", "-k", folder / "munge.key")
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        daemon("munged", "-F", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists)
        daemon("slurmctld", "-D")
        daemon("slurmd", "-D")
        wait_until(lambda: slurm("sinfo", "-h", "-o", "%T") == "idle", nap=0.3)
        yield slurm
        slurm("scancel", "--partition=all")
        wait_until(lambda: not slurm("squeue", "-h"), nap=0.3)


def stand_ins(folder, **scripts):
    """A PATH on which these shell scripts come first."""
    folder.mkdir()
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return f"{folder}:{ENVIRONMENT['PATH']}"


@pytest.fixture
def pbs(tmp_path):
    """An environment whose qsub runs a copy of the script at once, elsewhere, for one second.

    As under a login shell's profile, the job starts with the system's PATH.
    """
    folder = tmp_path / "pbs"
    commands = {
        "qsub": f"""[ "$1" = -V ] && cp "$2" {folder}/spooled.$$ && echo >>{folder}/submitted
            export PBS_O_WORKDIR="$PWD" PBS_JOBID=$$.server PBS_NODEFILE={folder}/nodes
            export PBS_O_PATH="$PATH" PATH={folder}:/usr/bin:/bin
            cd / && exec bash {folder}/spooled.$$""",
        "qstat": "printf 'Job Id: %s\\n    Resource_List.walltime = 00:00:01\\n' $2",
    }
    path = stand_ins(folder, **commands)
    (folder / "nodes").write_text("localhost\nlocalhost\n")
    return ENVIRONMENT | {"PATH": path}
