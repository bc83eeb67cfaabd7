"""As much of skein as cluster-pack's and tf-yarn's users touch."""

from howdah.cluster_pack.skein.client import ACLs, ApplicationReport, Client

__all__ = ["ACLs", "ApplicationReport", "Client"]
