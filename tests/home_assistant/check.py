"""Checks sightd's entities and blueprint against a real Home Assistant Core. It is not part of `make test`.

Home Assistant needs a newer Python than sightd, so run this file with that one, from the project's folder:

    python3.14 -m venv /tmp/home-assistant
    /tmp/home-assistant/bin/pip install homeassistant paho-mqtt aiohasupervisor PyTurboJPEG numpy av
    unshare --net --map-root-user /tmp/home-assistant/bin/python tests/home_assistant/check.py

The network namespace keeps Home Assistant, which listens on every interface, to itself.
"""

import asyncio
import logging
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from homeassistant import bootstrap, config_entries, const, core, loader
from homeassistant.components import camera, image
from homeassistant.core_config import async_process_ha_core_config
from homeassistant.setup import async_setup_component

PROJECT = Path(__file__).resolve().parents[2]
SIGHTD = PROJECT / ".venv/bin/sightd"
BROKER_PORT = 1883
CONFIG = f"""
state_dir = "state"
web = {{ address = "127.0.0.1:8555", public_url = "https://home.example" }}
[workers]
count = 1
[mqtt]
url = "mqtt://127.0.0.1:{BROKER_PORT}"
commands = true
view_interval = 1
[cameras.porch]
source = "{PROJECT}/daemon/assets/demo.mp4"
loop = true
zones.porch = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]
lines.gate = [[0.5, 0], [0.5, 1]]
[alerts.visitor]
zones = ["porch"]
cooldown = 2
"""
NOTHING_TO_SEE = CONFIG.replace("loop = true", "loop = true\nmasks = [[[0, 0], [1, 0], [1, 1], [0, 1]]]")
OCCUPANCY = "binary_sensor.porch_person_occupancy"
NAMES = {
    "binary_sensor.porch_connection": "Porch Connection",
    OCCUPANCY: "Porch Person occupancy",
    "binary_sensor.porch_porch_person_occupancy": "Porch Zone person occupancy",
    "sensor.porch_person_count": "Porch Person count",
    "sensor.porch_porch_person_count": "Porch Zone person count",
    "camera.porch_last_person": "Porch Last person",
    "camera.porch_view": "Porch View",
    "image.porch_porch_last_entry": "Porch Zone last entry",
    "sensor.porch_gate_in_today": "Porch Gate in today",
    "sensor.porch_gate_in_total": "Porch Gate in total",
    "sensor.porch_gate_out_today": "Porch Gate out today",
    "sensor.porch_gate_out_total": "Porch Gate out total",
    "switch.porch_paused": "Porch Paused",
    "select.sightd_mode": "Sightd Mode",
    "image.sightd_visitor_alert": "Sightd Visitor alert",
    "switch.sightd_visitor_armed": "Sightd Visitor armed",
}
AUTOMATION = {
    "use_blueprint": {
        "path": "sightd.yaml",
        "input": {"rule": "visitor", "image": "image.sightd_visitor_alert", "notify_action": "notify.phone"},
    }
}


class Complaints(logging.Handler):
    """What Home Assistant logs about MQTT, automations and templates."""

    def __init__(self):
        super().__init__(logging.WARNING)
        self.messages = []

    def emit(self, record):
        if any(part in record.name for part in ("mqtt", "automation", "template", "sensor", "entity")):
            self.messages.append(record.getMessage())


async def until(condition, what):
    async with asyncio.timeout(180):
        while not condition():
            await asyncio.sleep(0.1)
    print("ok:", what, flush=True)


async def start_home_assistant(folder):
    blueprints = folder / "blueprints/automation"
    blueprints.mkdir(parents=True)
    shutil.copy(PROJECT / "deploy/home-assistant-blueprint.yaml", blueprints / "sightd.yaml")
    (folder / "configuration.yaml").touch()
    hass = core.HomeAssistant(str(folder))
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    assert await bootstrap.async_load_base_functionality(hass)
    assert await async_setup_component(hass, "homeassistant", {})
    await async_process_ha_core_config(hass, {})
    entry = config_entries.ConfigEntry(
        domain="mqtt",
        title="broker",
        data={"broker": "127.0.0.1", "port": BROKER_PORT, "protocol": "5"},
        version=2,
        minor_version=1,
        source="user",
        options={},
        unique_id=None,
        discovery_keys={},
        subentries_data=None,
    )
    await hass.config_entries.async_add(entry)
    assert entry.state is config_entries.ConfigEntryState.LOADED
    assert await async_setup_component(hass, "automation", {"automation": [AUTOMATION]})
    await hass.async_start()
    return hass


async def check_entities(hass, state):
    await until(lambda: all(hass.states.get(entity) for entity in NAMES), "every entity has its id")
    found = {each.entity_id: each.name for each in hass.states.async_all() if each.domain != "automation"}
    assert found == NAMES, found
    await until(lambda: state(OCCUPANCY) == "on", "occupancy")
    lines = [f"sensor.porch_gate_{direction}_today" for direction in ("in", "out")]
    await until(lambda: any(state(line).isdecimal() and int(state(line)) for line in lines), "a line count")
    for entity in "image.porch_porch_last_entry", "image.sightd_visitor_alert":
        await until(lambda entity=entity: state(entity) not in ("unknown", "unavailable"), entity)
        assert (await image.async_get_image(hass, entity)).content.startswith(b"\xff\xd8")
    for entity in "camera.porch_last_person", "camera.porch_view":
        assert (await camera.async_get_image(hass, entity)).content.startswith(b"\xff\xd8")
        print("ok:", entity)


async def check_switches(hass, state):
    async def turn(entity, position):
        await hass.services.async_call("switch", f"turn_{position}", {"entity_id": entity}, blocking=True)
        await until(lambda: state(entity) == position, f"{entity} turns {position}")

    await turn("switch.sightd_visitor_armed", "off")
    await turn("switch.sightd_visitor_armed", "on")
    await turn("switch.porch_paused", "on")
    await until(lambda: state(OCCUPANCY) == "unavailable", "a paused camera's occupancy is unavailable")
    await turn("switch.porch_paused", "off")
    choice = {"entity_id": "select.sightd_mode", "option": "home"}
    await hass.services.async_call("select", "select_option", choice, blocking=True)
    await until(lambda: state("select.sightd_mode") == "home", "the mode is home")


async def check(folder, stack):
    def start(*command):
        process = stack.enter_context(subprocess.Popen(command, cwd=folder))
        stack.callback(process.terminate)
        return process

    def start_sightd(config):
        (folder / "sightd.toml").write_text(config)
        return start(SIGHTD, "run", "--config", "sightd.toml")

    def state(entity):
        return hass.states.get(entity).state

    complaints = Complaints()
    logging.basicConfig(level=logging.WARNING, handlers=[logging.StreamHandler(), complaints])
    (folder / "mosquitto.conf").write_text(
        f"listener {BROKER_PORT} 127.0.0.1\nallow_anonymous true\nuser root\nlog_type error\n"
    )
    start("mosquitto", "-c", "mosquitto.conf")
    hass = await start_home_assistant(folder / "home-assistant")
    notifications = []
    hass.services.async_register("notify", "phone", lambda call: notifications.append(call.data))
    try:
        daemon = start_sightd(CONFIG)
        await check_entities(hass, state)
        await until(lambda: notifications, "the blueprint notifies")
        print("   ", dict(notifications[0]))
        assert notifications[0]["data"]["image"] == "/api/image_proxy/image.sightd_visitor_alert"
        assert "person" in notifications[0]["message"].lower()
        data = notifications[0]["data"]
        assert (data["priority"], data["ttl"], len(data["tag"].encode()) <= 64) == ("high", 0, True)
        assert data["url"] == data["clickAction"] and data["url"].startswith("https://home.example/")
        await check_switches(hass, state)

        await until(lambda: state(OCCUPANCY) == "on", "someone is there")
        daemon.kill()
        await until(lambda: state(OCCUPANCY) == "unavailable", "a crash makes it unavailable")
        changes = []
        hass.bus.async_listen(
            const.EVENT_STATE_CHANGED, lambda event: changes.append(event.data["new_state"])
        )
        start_sightd(NOTHING_TO_SEE)
        await until(lambda: state(OCCUPANCY) == "off", "after the restart it is off")
        assert "on" not in [new.state for new in changes if new.entity_id == OCCUPANCY], "a false alarm"
        assert not complaints.messages, complaints.messages
        print("passed with Home Assistant", const.__version__)
    finally:
        await hass.async_stop()


if __name__ == "__main__":
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("run this in a network namespace of its own: see the top of this file")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as processes:
        asyncio.run(check(Path(temporary), processes))
