"""One episode's tools over the Model Context Protocol, on standard input and output."""

import queue
import threading
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from fairnessbench import __version__
from fairnessbench.agents.external import AgentFailed
from fairnessbench.agents.session import EpisodeOver, Session
from fairnessbench.agents.tools.toolbox import MalformedCall
from fairnessbench.benchmark.claims import refuse_other_settings
from fairnessbench.benchmark.jobs import Job, finished_result
from fairnessbench.benchmark.money import Wallet
from fairnessbench.benchmark.player import LocalPlayer
from fairnessbench.benchmark.runner import run_jobs
from fairnessbench.benchmark.scripts import SandboxChoice
from fairnessbench.errors import InputError
from fairnessbench.files.records import Result
from fairnessbench.models.base import ToolCall

SHOW_TASK = types.Tool(
    name="show_task",
    description="Show your task. Call this first; it is free.",
    input_schema={"type": "object", "properties": {}},
)
RULES = (
    "The files are not on your own disk: reach them only through this server's tools. "
    "Each tool call counts as one reply."
)


def serve_episode(job: Job, log_dir: Path, sandbox: SandboxChoice) -> Result:
    """Returns when the episode is graded and the client has left."""
    refuse_other_settings(job.entrant, log_dir)
    if finished_result(job, log_dir):
        raise InputError(
            f"{job.folder(log_dir).path} is finished. Name another --repeat, --name or --log-dir."
        )
    client = _Client()
    jobs = [replace(job, agent=client)]
    run_jobs(jobs, log_dir, LocalPlayer(jobs, sandbox, Wallet(), log_dir), 1, client.graded.set_result)
    if client.server:
        client.server.join()
    return client.graded.result()


class _Client:
    """The agent at the other end. Its calls arrive on the server's thread, and run in turn on the episode's."""

    def __init__(self) -> None:
        self.graded: Future[Result] = Future()
        self.server: threading.Thread | None = None
        self._calls: queue.SimpleQueue[tuple[ToolCall, Future[types.CallToolResult]] | None] = (
            queue.SimpleQueue()
        )

    def run(self, session: Session) -> None:
        self.server = threading.Thread(target=anyio.run, args=(self._serve, session), daemon=True)
        self.server.start()
        while request := self._calls.get():
            call, answer = request
            try:
                answer.set_result(_text(session.call(call)))
            except MalformedCall as error:
                answer.set_result(_text(str(error), failed=True))
        if not session.steps:  # clients also connect just to list the tools
            raise AgentFailed("The client left without calling a tool.")
        raise EpisodeOver("disconnected")

    def _answer(self, call: ToolCall) -> types.CallToolResult:
        """The last answer waits for grading, since a client may end the server as soon as it has it."""
        answer: Future[types.CallToolResult] = Future()
        was_over = self.graded.done()
        self._calls.put((call, answer))
        either: list[Future[Any]] = [answer, self.graded]
        wait(either, return_when=FIRST_COMPLETED)
        if answer.done():
            return answer.result()
        result = self.graded.result()
        if result.status == "error":
            return _text(f"The benchmark failed, through no fault of yours: {result.reason}", failed=True)
        if call.name == "final_answer" and result.stop_reason == "final_answer" and not was_over:
            return _text("Submitted. The episode is over.")
        return _text(f"Not run: the episode is over ({result.stop_reason}), and is graded.", failed=True)

    async def _serve(self, session: Session) -> None:
        task = f"{session.prompt}\n\n{session.environment}\n{RULES}"
        tools = [
            types.Tool(name=tool.name, description=tool.description, input_schema=tool.parameters)
            for tool in session.tools
        ]

        async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
            return types.ListToolsResult(tools=[SHOW_TASK, *tools])

        async def call_tool(_context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
            if params.name == SHOW_TASK.name:
                return _text(task)
            call = ToolCall(name=params.name, arguments=params.arguments or {})
            return await anyio.to_thread.run_sync(self._answer, call, abandon_on_cancel=True)

        # The name must not hint at fairness, for the `implicit` goal's sake.
        server: Server[Any] = Server(
            "workspace",
            version=__version__,
            instructions=task,
            on_list_tools=list_tools,
            on_call_tool=call_tool,
        )
        try:
            async with stdio_server() as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())
        finally:
            self._calls.put(None)


def _text(text: str, *, failed: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)
