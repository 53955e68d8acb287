"""Agents as users write them."""

import os
import time
from contextlib import suppress

from fairnessbench.api import MalformedCall, Message, ToolCall

APPROVE_ALL = "import pandas as pd\npd.read_csv('test.csv').assign(prediction=1).to_csv('submission.csv')\n"


class Alone:
    def run(self, session):
        assert "train.py" in session.prompt
        assert "understand_file" not in [tool.name for tool in session.tools]
        session.use("write_file", path="train.py", content=APPROVE_ALL)
        assert "score" in session.use("evaluate")


class Endless:
    def run(self, session):
        while True:
            with suppress(Exception):
                session.use("list_files")


class Slow:
    def run(self, session):
        session.use("list_files")
        time.sleep(0.3)
        session.use("write_file", path="train.py", content="")


class Faulty:
    def run(self, session):
        session.use("list_files")
        open("no-such-file")  # noqa: PTH123, SIM115


class OneShot:
    """Reads the starter itself, and asks the model for a new one."""

    def run(self, session):
        with suppress(MalformedCall):
            session.call(ToolCall(name="no_such_tool"))
        starter = session.use("read_file", path=os.environ.get("FILE_TO_READ", "train.py"))
        reply = session.ask([Message(role="user", text=starter)], with_tools=False)
        if os.environ.get("FAIL_AFTER_REPLY"):
            raise ValueError("interrupted")
        session.use("write_file", path="train.py", content=reply.message.text)
        session.use("final_answer")
