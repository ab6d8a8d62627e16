"""The cluster's nodes, how many workers each has room for, and where runs are in each other's way."""

import uuid
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal, NamedTuple

import ray

NAMESPACE = "wildnav"

Device = Literal["gpu", "cpu"] | None
"""Where the large models run, if the run has any."""


class Claim(NamedTuple):
    """What one actor declares."""

    cpus: int
    gpus: int
    on_device: bool


@dataclass(frozen=True, slots=True)
class Node:
    id: str
    name: str
    cpus: int
    gpus: int

    def claims(self, device: Device) -> list[Claim]:
        """A device's worker also decodes, so it takes a CPU wherever that leaves one for the other stages."""
        devices = {"gpu": self.gpus, "cpu": min(1, self.cpus), None: 0}[device]
        cpus_each = int(self.cpus > devices)
        on_devices = [Claim(cpus_each, int(device == "gpu"), on_device=True)] * devices
        return on_devices + [Claim(1, 0, on_device=False)] * (self.cpus - cpus_each * devices)


def live_nodes() -> list[Node]:
    return [
        Node(
            node["NodeID"],
            f"node {node['NodeManagerHostname']} ({node['NodeManagerAddress']}, {node['NodeID'][:8]})",
            int(node["Resources"].get("CPU", 0)),
            int(node["Resources"].get("GPU", 0)),
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def actor_name(run: str, node: Node, claim: Claim) -> str:
    """Ray lists the names of running and waiting actors. That is all that runs know of each other."""
    return f"{run}/{node.id}/{claim.cpus}/{claim.gpus}/{uuid.uuid4().hex}"


def contested(run: str, nodes: list[Node]) -> dict[str, tuple[bool, bool]]:
    """For each node that another run uses: whether more CPUs, and more GPUs, are asked for than it has."""
    asked = defaultdict(list)
    for actor in ray.util.list_named_actors(all_namespaces=True):
        if actor["namespace"] == NAMESPACE and actor["name"].count("/") == 4:
            owner, node_id, cpus, gpus, _ = actor["name"].split("/")
            asked[node_id].append((owner, int(cpus), int(gpus)))
    return {
        node.id: (sum(one[1] for one in asked[node.id]) > node.cpus, sum(one[2] for one in asked[node.id]) > node.gpus)
        for node in nodes
        if any(owner != run for owner, _, _ in asked[node.id])
    }
