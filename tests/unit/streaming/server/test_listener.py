"""The server's listening socket."""

import pytest

from st.errors import Setting, StError
from streaming.server.listener import bind_socket, start_listening


def test_second_server_to_listen_on_a_port_gets_an_error():
    with bind_socket("127.0.0.1", 0) as first, bind_socket(*first.getsockname()) as second:
        start_listening(first)
        with pytest.raises(StError, match="Cannot listen") as raised:
            start_listening(second)
    assert Setting("port") in raised.value.settings
