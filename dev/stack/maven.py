"""Java servers that conda-forge lacks: their jars come from Maven Central, with all that they depend on."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from dev.paths import CACHE
from dev.stack.commands import run, say
from dev.stack.service import prefix

PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"
# conda-forge's Java has its own list of authorities, which lacks any that were added to this machine.
SYSTEM_TRUST_STORE = Path("/etc/ssl/certs/java/cacerts")

PROJECT = """\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>server</artifactId><version>0</version>
  <dependencies>
{}
  </dependencies>
</project>
"""


def packages(java_version: int = 21) -> list[str]:
    """The conda-forge packages of a service that calls `fetch`."""
    return ["maven=3", f"openjdk={java_version}"]


def java(service: str) -> list[str | Path]:
    """The start of a command that runs a class from the service's jars."""
    return [java_home(service) / "bin/java", "-XX:-UsePerfData", "-cp", f"{jars(service)}/*"]


def jars(service: str) -> Path:
    return prefix(service) / "jars"


def java_home(service: str) -> Path:
    return prefix(service) / "lib/jvm"


def fetch(service: str, artifacts: Sequence[str]) -> None:
    """Fill `jars(service)` from `group:artifact:version` names, unless it holds them already."""
    _fill(
        service,
        jars(service),
        artifacts,
        "copy-dependencies",
        "-DincludeScope=runtime",
        "-Dmdep.prependGroupId",
    )


def unpack(service: str, archive: str, folder: Path) -> None:
    """Fill `folder` from a `group:artifact:version:type` archive, unless it holds that already."""
    _fill(
        service, folder, [archive], "unpack-dependencies", "-DexcludeTransitive", "-Dmdep.overWriteReleases"
    )


def _fill(service: str, folder: Path, artifacts: Sequence[str], goal: str, *options: str) -> None:
    project = PROJECT.format("\n".join(map(_dependency, artifacts)))
    pom, stamp = prefix(service) / "pom.xml", folder / "fetched.stamp"
    if stamp.exists() and stamp.read_text() == project:
        return
    say(f"{service}: fetching {', '.join(artifacts)}")
    shutil.rmtree(folder, ignore_errors=True)
    pom.write_text(project)
    # A repository for each service, since two Mavens that share one can spoil each other's downloads.
    repository = CACHE / f"maven-{service}"
    with FileLock(repository.with_suffix(".lock")):
        run(
            [
                *(prefix(service) / "bin/mvn", "--batch-mode", "--quiet", "--file", pom, f"{PLUGIN}:{goal}"),
                *options,
                f"-DoutputDirectory={folder}",
                f"-Dmaven.repo.local={repository}",
                "-Daether.dependencyCollector.impl=bf",  # reads the descriptors side by side
                *([f"-Djavax.net.ssl.trustStore={SYSTEM_TRUST_STORE}"] * SYSTEM_TRUST_STORE.exists()),
            ],
            {**os.environ, "JAVA_HOME": str(java_home(service)), "MAVEN_OPTS": "-XX:TieredStopAtLevel=1"},
        )
    stamp.write_text(project)


def _dependency(artifact: str) -> str:
    parts = zip(("groupId", "artifactId", "version", "type"), artifact.split(":"), strict=False)
    return f"    <dependency>{''.join(f'<{tag}>{value}</{tag}>' for tag, value in parts)}</dependency>"
