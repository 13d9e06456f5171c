"""A real language client, which talks to `ptoas-check lsp` over standard input and output."""

import asyncio
import re
from collections import defaultdict

from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

from tests.support import COMMAND

EVERYWHERE = lsp.Range(lsp.Position(0, 0), lsp.Position(10_000, 0))
# Only so that a server that hangs fails its test.
_PATIENCE_SECONDS = 30


class Editor:
    def __init__(self, encoding="utf-16", *flags, command=(*COMMAND, "lsp", "--stdio")):
        self._loop = asyncio.new_event_loop()
        self._published = defaultdict(asyncio.Queue)
        self._version = 0
        self._wait(self._start(encoding, [*command, *flags]))

    async def _start(self, encoding, command):
        self.client = LanguageClient("tests", "1")

        @self.client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def published(params):
            self._published[params.uri].put_nowait(params)

        await self.client.start_io(*command)
        general = lsp.GeneralClientCapabilities(position_encodings=[encoding])
        await self.client.initialize_async(
            lsp.InitializeParams(lsp.ClientCapabilities(general=general))
        )
        self.client.initialized(lsp.InitializedParams())

    def quit(self):
        async def stop():
            await self.client.shutdown_async(None)
            self.client.exit(None)
            await self.client.stop()

        self._wait(stop())
        self._loop.close()

    def open(self, uri, text, language="mlir"):
        self._version += 1
        document = lsp.TextDocumentItem(uri, language, self._version, text)
        self._notify(lsp.TEXT_DOCUMENT_DID_OPEN, lsp.DidOpenTextDocumentParams(document))
        return self._diagnostics(uri, self._version)

    def type(self, uri, *texts):
        for text in texts:
            self._version += 1
            document = lsp.VersionedTextDocumentIdentifier(version=self._version, uri=uri)
            change = lsp.TextDocumentContentChangeWholeDocument(text)
            params = lsp.DidChangeTextDocumentParams(document, [change])
            self._notify(lsp.TEXT_DOCUMENT_DID_CHANGE, params)
        return self._diagnostics(uri, self._version)

    def save(self, uri):
        params = lsp.DidSaveTextDocumentParams(lsp.TextDocumentIdentifier(uri))
        self._notify(lsp.TEXT_DOCUMENT_DID_SAVE, params)
        return self._diagnostics(uri, self._version)

    def close(self, uri):
        params = lsp.DidCloseTextDocumentParams(lsp.TextDocumentIdentifier(uri))
        self._notify(lsp.TEXT_DOCUMENT_DID_CLOSE, params)
        return self._diagnostics(uri, None)

    def hover(self, uri, line, character):
        params = lsp.HoverParams(lsp.TextDocumentIdentifier(uri), lsp.Position(line, character))
        answer = self._request(lsp.TEXT_DOCUMENT_HOVER, params)
        return answer and answer.contents.value

    def completions(self, uri, line, character):
        params = lsp.CompletionParams(
            lsp.TextDocumentIdentifier(uri), lsp.Position(line, character)
        )
        return {item.label: item for item in self._request(lsp.TEXT_DOCUMENT_COMPLETION, params)}

    def hints(self, uri, range=EVERYWHERE):
        params = lsp.InlayHintParams(lsp.TextDocumentIdentifier(uri), range)
        answer = self._request(lsp.TEXT_DOCUMENT_INLAY_HINT, params)
        return [(hint.position.line, hint.position.character, hint.label) for hint in answer]

    def fixes(self, uri, range=EVERYWHERE):
        params = lsp.CodeActionParams(
            lsp.TextDocumentIdentifier(uri), range, lsp.CodeActionContext([])
        )
        return list(self._request(lsp.TEXT_DOCUMENT_CODE_ACTION, params))

    def _notify(self, method, params):
        async def send():
            self.client.protocol.notify(method, params)

        self._wait(send())

    def _request(self, method, params):
        async def send():
            return await self.client.protocol.send_request_async(method, params)

        return self._wait(send())

    def _diagnostics(self, uri, version):
        while (params := self._wait(self._published[uri].get())).version != version:
            pass
        return list(params.diagnostics)

    def _wait(self, awaitable):
        return self._loop.run_until_complete(asyncio.wait_for(awaitable, _PATIENCE_SECONDS))


def applied(text, action):
    """`text` after a quick fix, whose positions count UTF-16 units."""

    def offset(position):
        lines = re.findall(r".*\n?", text)
        before = lines[position.line].encode("utf-16-le")[: position.character * 2]
        return len("".join(lines[: position.line])) + len(before.decode("utf-16-le"))

    ((edit,),) = action.edit.changes.values()
    return text[: offset(edit.range.start)] + edit.new_text + text[offset(edit.range.end) :]
