"""Handles the editor's requests, and checks its open documents as they change."""

import asyncio
import os
import sys
from collections.abc import Callable
from typing import Any

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer

from ptoas_check import __version__
from ptoas_check.api import Language, language_of
from ptoas_check.lsp.analysis import Analysis
from ptoas_check.lsp.document import SOURCE, CheckedDocument
from ptoas_check.rules.errors import RulesError
from ptoas_check.validator.settings import Settings, SettingsError, is_excluded
from ptoas_check.validator.source import Source, normalised

# Of the keystrokes that arrive within this time, only the last is checked.
_PAUSE_SECONDS = 0.05
_TOP = lsp.Range(lsp.Position(0, 0), lsp.Position(0, 0))
_AFTER_A_DOT = lsp.CompletionOptions(trigger_characters=["."])
_FIXES_ONLY = lsp.CodeActionOptions(code_action_kinds=[lsp.CodeActionKind.QuickFix])


class Server(LanguageServer):
    def __init__(self, settings_for: Callable[[str], Settings]) -> None:
        super().__init__(SOURCE, __version__, lsp.TextDocumentSyncKind.Full)
        self._settings_for = settings_for
        #: The open documents, each with its latest check.
        self.documents: dict[str, CheckedDocument | None] = {}
        self.was_shut_down = False

    def answer(self, method: str, ask: Callable[..., Any], empty: Any, options: Any = None) -> None:
        """Has the checked document answer a request. Without one, the answer is `empty`."""

        @self.feature(method, options)
        def handle(params: Any) -> Any:
            try:
                checked = self._checked(params.text_document.uri)
            except (RulesError, SettingsError):
                return empty
            return ask(checked, params) if checked else empty

    def publish(self, uri: str) -> None:
        """Checks afresh, because the settings or an imported file may have changed too."""
        self.documents[uri] = None
        try:
            shown = checked.diagnostics() if (checked := self._checked(uri)) else []
        except (RulesError, SettingsError) as error:
            message = f"this file was not checked: {error}"
            shown = [lsp.Diagnostic(_TOP, message, lsp.DiagnosticSeverity.Error, source=SOURCE)]
        version = self.workspace.get_text_document(uri).version
        self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, shown, version))

    def _checked(self, uri: str) -> CheckedDocument | None:
        """Returns the check of a document's present text, unless it is closed or excluded."""
        document = self.workspace.get_text_document(uri)
        if uri not in self.documents or is_excluded(path := document.path):
            return None
        if (latest := self.documents[uri]) is None or latest.text != document.source:
            language: Language = "python" if document.language_id == "python" else language_of(path)
            source = Source(path, normalised(document.source))
            analysis = Analysis(source, language, self._settings_for(path))
            encoding = self.workspace.position_encoding or "utf-16"
            self.documents[uri] = CheckedDocument(uri, document.source, encoding, analysis)
        return self.documents[uri]


def serve(settings_for: Callable[[str], Settings]) -> bool:
    """Speaks the protocol on standard input and output. Returns whether it was shut down."""
    server = Server(settings_for)
    server.answer(lsp.TEXT_DOCUMENT_HOVER, CheckedDocument.hover, None)
    server.answer(lsp.TEXT_DOCUMENT_COMPLETION, CheckedDocument.completions, [], _AFTER_A_DOT)
    server.answer(lsp.TEXT_DOCUMENT_INLAY_HINT, CheckedDocument.inlay_hints, [])
    server.answer(lsp.TEXT_DOCUMENT_CODE_ACTION, CheckedDocument.quick_fixes, [], _FIXES_ONLY)

    @server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: lsp.DidOpenTextDocumentParams) -> None:
        server.publish(params.text_document.uri)

    @server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
    async def changed(params: lsp.DidChangeTextDocumentParams) -> None:
        await asyncio.sleep(_PAUSE_SECONDS)
        uri, version = params.text_document.uri, params.text_document.version
        if server.workspace.get_text_document(uri).version == version:
            server.publish(uri)

    @server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
    def saved(_: lsp.DidSaveTextDocumentParams) -> None:
        for uri in server.documents:
            server.publish(uri)

    @server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: lsp.DidCloseTextDocumentParams) -> None:
        server.documents.pop(uri := params.text_document.uri, None)
        server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, []))

    @server.feature(lsp.SHUTDOWN)
    def shut_down(_: None) -> None:
        server.was_shut_down = True

    # pygls closes the stream that it is given.
    server.start_io(stdout=os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
    return server.was_shut_down
