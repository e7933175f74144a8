"""Runs Home Assistant core on loopback: hass-python home_assistant.py DIR PORT [CERTIFICATE KEY]

It loads only what DIR/configuration.yaml names. Once it has started, it prints a long-lived token.
Tokens stay good across restarts on the same DIR. DIR/mqtt.json, if it is there, sets up the MQTT integration.
"""

import asyncio
import datetime
import json
import logging
import pathlib
import sys

from homeassistant import bootstrap, config, config_entries, core, loader
from homeassistant.auth.models import TOKEN_TYPE_LONG_LIVED_ACCESS_TOKEN
from homeassistant.components.http import config as http_config
from homeassistant.const import EVENT_HOMEASSISTANT_STARTED


def stay_on_loopback(event, arguments):
    # The MQTT client binds like this before it connects.
    if event == "socket.bind" and arguments[1] == ("", 0):
        return
    if event in ("socket.bind", "socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in ("127.0.0.1", "::1", "localhost"):
        raise OSError(f"the tests keep Home Assistant on loopback, away from {host}")


def store_address(folder, port, tls):
    # An address in YAML is only a trial, which Home Assistant gives up after five minutes.
    wanted = {"server_host": ["127.0.0.1"], "server_port": port, "ip_ban_enabled": False}
    wanted.update(zip(("ssl_certificate", "ssl_key"), tls))
    stable = {**http_config._DEFAULT_CONFIG, **http_config.HTTP_STORAGE_SCHEMA(wanted)}
    stored = {
        "version": http_config.STORAGE_VERSION,
        "minor_version": http_config.STORAGE_MINOR_VERSION,
        "key": http_config.STORAGE_KEY,
        "data": {"stable": stable, "pending": None, "yaml_migration_done": True},
    }
    (folder / ".storage").mkdir(exist_ok=True)
    (folder / ".storage" / http_config.STORAGE_KEY).write_text(json.dumps(stored))


async def token(hass):
    users = [user for user in await hass.auth.async_get_users() if user.name == "hearthgate"]
    user = users[0] if users else await hass.auth.async_create_user("hearthgate", group_ids=["system-users"])
    refresh = next(iter(user.refresh_tokens.values()), None) or await hass.auth.async_create_refresh_token(
        user,
        client_name="hearthgate",
        token_type=TOKEN_TYPE_LONG_LIVED_ACCESS_TOKEN,
        access_token_expiration=datetime.timedelta(days=1),
    )
    # Home Assistant saves lazily, and a test may kill it at any time.
    await hass.auth._store._store.async_save(hass.auth._store._data_to_save())
    return hass.auth.async_create_access_token(refresh)


async def add_mqtt(hass, data):
    entry = config_entries.ConfigEntry(
        domain="mqtt", title="mqtt", source="user", data=data, options={}, version=2, minor_version=1,
        unique_id=None, discovery_keys={}, subentries_data=None,
    )
    await hass.config_entries.async_add(entry)


async def main(folder, port, *tls):
    store_address(pathlib.Path(folder), int(port), tls)
    hass = core.HomeAssistant(folder)
    loader.async_setup(hass)
    hass.config.skip_pip = True
    bootstrap.DEFAULT_INTEGRATIONS.clear()
    await bootstrap.async_from_config_dict(await config.async_hass_config_yaml(hass), hass)
    if (mqtt := pathlib.Path(folder, "mqtt.json")).exists():
        await add_mqtt(hass, {"protocol": "5", **json.loads(mqtt.read_text())})
    # The first user becomes the owner, and the gateway must need no such rights.
    if not await hass.auth.async_get_users():
        await hass.auth.async_create_user("owner")
    secret = await token(hass)
    hass.bus.async_listen_once(EVENT_HOMEASSISTANT_STARTED, lambda _: print(secret, flush=True))
    await hass.async_run()


sys.addaudithook(stay_on_loopback)
logging.basicConfig(level=logging.WARNING)
asyncio.run(main(*sys.argv[1:]))
