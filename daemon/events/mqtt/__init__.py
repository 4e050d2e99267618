"""Events, counts and snapshots on an MQTT broker. `docs/mqtt.md` lists the topics."""

from sightd.daemon.events.mqtt.bridge import Bridge

__all__ = ["Bridge"]
