# SPDX-License-Identifier: GPL-2.0
"""Has Selenium talk to Firefox's own protocol, Marionette, since Debian has no geckodriver."""
import json
import socket

from support import harness

# Selenium's commands, and Marionette's names for them.
COMMANDS = {
    "newSession": "NewSession", "quit": "DeleteSession", "get": "Navigate", "goBack": "Back",
    "refresh": "Refresh", "getTitle": "GetTitle", "w3cExecuteScript": "ExecuteScript",
    "actions": "PerformActions", "screenshot": "TakeScreenshot", "setWindowRect": "SetWindowRect",
    "findElement": "FindElement", "findChildElements": "FindElements",
    "clickElement": "ElementClick", "sendKeysToElement": "ElementSendKeys",
    "getElementText": "GetElementText", "getElementRect": "GetElementRect",
    "getElementProperty": "GetElementProperty", "getElementAttribute": "GetElementAttribute",
    "getElementTagName": "GetElementTagName", "isElementSelected": "IsElementSelected",
    "isElementEnabled": "IsElementEnabled",
}


class Marionette:
    """A command executor. Each message is its length, a colon, and JSON."""

    def __init__(self, port):
        self.connection = socket.create_connection(("127.0.0.1", port), harness.TIMEOUT)
        self.stream = self.connection.makefile("rb")
        assert self.receive()["marionetteProtocol"] == 3

    def receive(self):
        digits = b""
        while (byte := self.stream.read(1)) != b":":
            assert byte, "Firefox has closed the connection"
            digits += byte
        return json.loads(self.stream.read(int(digits)))

    def execute(self, command, parameters):
        parameters = {} if command == "newSession" else dict(parameters or {})
        if command == "findChildElements":
            parameters["element"] = parameters.pop("id")
        message = json.dumps([0, 1, f"WebDriver:{COMMANDS[command]}", parameters]).encode()
        self.connection.sendall(b"%d:%s" % (len(message), message))
        _, _, error, result = self.receive()
        assert not error, f"{command}: {error['error']}: {error['message']}"
        return result if isinstance(result, dict) and "value" in result else {"value": result}

    def close(self):
        self.stream.close()
        self.connection.close()
