"""How the settings in an error message are written for clients."""

import json

import pytest

from st.cli.errors import format_error
from st.errors import PairError, Setting, StError
from st.events import Skipped
from streaming.protocol import encode_error, encode_event, parse_event
from streaming.server.error_responses import build_error_response

ERROR = PairError(t"Give {Setting('source', 'de')}, other {Setting('targets')} or {Setting('mt')}.")


def test_websocket_error_names_the_fields_of_the_start_message():
    message = json.loads(encode_error(ERROR))["message"]
    assert message == "Give `source=de`, other `targets` or the server's setting `mt`."


def test_http_error_names_the_form_fields():
    message = json.loads(build_error_response(ERROR).body)["error"]["message"]
    assert message == "Give `language=de`, other `target` or the server's setting `mt`."


def test_command_line_client_formats_the_settings_of_a_received_error_as_flags():
    with pytest.raises(StError) as raised:
        parse_event(json.loads(encode_error(PairError(t"{ERROR} Run `st doctor` or `ls`."))))
    assert format_error(raised.value) == (
        "Give --source de, other --targets or the server's setting --mt. Run `st doctor` or `ls`."
    )


def test_skipped_event_keeps_its_settings_across_the_websocket():
    message = json.loads(encode_event(Skipped("fr", 1, 2, ERROR.code, ERROR.message)))
    assert message["message"] == "Give `source=de`, other `targets` or the server's setting `mt`."
    assert format_error(parse_event(message).build_error()).endswith("or the server's setting --mt.")
