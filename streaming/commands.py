"""The streaming commands. This module loads for every `st --help`, so it imports lazily."""

import time
from argparse import Action, ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from st.cli.environment import print_microphones
from st.cli.options import (
    CommandHandler,
    add_language_options,
    add_system_options,
    add_voice_option,
    fill_config,
    get_system_settings,
    parse_comma_list,
)
from st.errors import ConfigError
from streaming import SAMPLE_PATH


def define_serve_command(parser: ArgumentParser) -> CommandHandler:
    """Subtitle meetings in the browser, and serve live streams and OpenAI's audio API."""
    add = parser.add_argument
    add(
        "--host",
        default="127.0.0.1",
        help="0.0.0.0 lets other machines in (default: 127.0.0.1, only this one)",
    )
    add("--port", type=int, default=8000, help="default: 8000; 0 takes a free one")
    add(
        "--data",
        dest="data_directory",
        type=Path,
        metavar="DIR",
        help="keep rooms there (default: only in memory)",
    )
    add(
        "--max-streams",
        type=int,
        metavar="N",
        help="refuse any more (default: as many as the machine can carry)",
    )
    add_voice_option(parser)

    add = parser.add_argument_group("access").add_argument
    add(
        "--token",
        help="needed to host, stream or upload (default: $ST_TOKEN; generated if others can connect)",
    )
    add("--tls", action="store_true", help="serve HTTPS with a self-signed certificate")
    add("--tls-cert", type=Path, metavar="FILE", help="serve HTTPS with this certificate")
    add("--tls-key", type=Path, metavar="FILE", help="its key, if that is in another file")
    add("--url", help="where others reach this server, as through a proxy")
    add(
        "--allow-origin",
        action="append",
        default=[],
        metavar="URL",
        help="a web site whose pages may connect, or *",
    )
    add(
        "--languages",
        action="extend",
        default=[],
        type=parse_comma_list,
        metavar="LANGS",
        help="offer only these, and fetch their models now",
    )
    add_system_options(parser, live=True)

    def run_command(options: Namespace) -> int:
        from streaming.config import ServerConfig
        from streaming.serve import run_server

        config = fill_config(
            ServerConfig,
            options,
            allowed_origins=tuple(options.allow_origin),
            system_settings=get_system_settings(options),
        )
        run_server(config)
        return 0

    return run_command


def define_rooms_command(parser: ArgumentParser) -> CommandHandler:
    """List the rooms in a server's data directory, each with its host's link."""
    parser.add_argument("--data", dest="data_directory", type=Path, metavar="DIR", required=True)
    parser.add_argument("--url", default="http://127.0.0.1:8000", help="the server's (default: %(default)s)")

    def run_command(options: Namespace) -> int:
        from streaming.rooms.store import DATABASE_FILENAME, RoomStore

        if not (options.data_directory / DATABASE_FILENAME).is_file():
            raise ConfigError(
                f"{options.data_directory} holds no rooms: give the directory of `st serve --data`."
            )
        for record in RoomStore(options.data_directory).list_records():
            created = time.strftime("%Y-%m-%d %H:%M", time.localtime(record.created_at))
            print(created, f"{options.url.rstrip('/')}/room#{record.keys['host']}", record.title, sep="  ")
        return 0

    return run_command


def define_live_command(parser: ArgumentParser) -> CommandHandler:
    """Subtitle the microphone, or a file at real speed."""
    add_language_options(parser)
    parser.add_argument(
        "--url", help="a server (default: the one on port 8000 here, or else one started for this run)"
    )
    parser.add_argument("--file", type=Path, help="play this in place of the microphone")
    parser.add_argument("--device", dest="microphone", help="a microphone's number, or part of its name")
    parser.add_argument("--list-devices", action=_ListMicrophonesAction, nargs=0, help="list the microphones")
    parser.add_argument("--token", help="the server's (default: $ST_TOKEN)")
    parser.add_argument(
        "--speak", nargs="?", const="", metavar="OUT.wav", help="read the first target aloud, or into a file"
    )
    add_voice_option(parser)
    add_system_options(parser, live=True, device_flag="--model-device")
    return _run_live_command


def define_demo_command(parser: ArgumentParser) -> CommandHandler:
    """Start a server, and stream a German sample to it for captions in German and English."""
    add_system_options(parser, live=True)
    parser.set_defaults(file=SAMPLE_PATH, source="de", targets=["de", "en"], force_private_server=True)
    return _run_live_command


def _run_live_command(options: Namespace) -> int:
    from streaming.config import LiveConfig
    from streaming.live import run_live

    run_live(fill_config(LiveConfig, options, system_settings=get_system_settings(options)))
    return 0


class _ListMicrophonesAction(Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        print_microphones()
        parser.exit()
