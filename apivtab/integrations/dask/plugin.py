"""The one part that needs `distributed`, which a single machine can do without."""

from distributed import WorkerPlugin

from apivtab.integrations.dask import vault


class Courier(WorkerPlugin):  # type: ignore[misc]
    def __init__(self, job: str, secrets: dict[str, str]) -> None:
        self._job = job
        self._secrets = secrets

    def setup(self, worker: object) -> None:
        vault.receive(self._job, self._secrets)
