"""Handles the editor's requests, and checks its open documents as they change."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Callable

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer

from ptoas_check import __version__
from ptoas_check.api import Language, language_of
from ptoas_check.lsp.analysis import analyse
from ptoas_check.lsp.document import SOURCE, CheckedDocument
from ptoas_check.rules.errors import RulesError
from ptoas_check.validator.settings import Settings, SettingsError, is_excluded
from ptoas_check.validator.source import Source, normalised

# Of the keystrokes that arrive within this time, only the last is checked.
_PAUSE_SECONDS = 0.05


class Server(LanguageServer):
    def __init__(self, settings_for: Callable[[str], Settings]) -> None:
        super().__init__(SOURCE, __version__, lsp.TextDocumentSyncKind.Full)
        self._settings_for = settings_for
        self.open_uris: set[str] = set()
        self.was_shut_down = False
        self._checked: dict[str, CheckedDocument] = {}

    def checked(self, uri: str) -> CheckedDocument | None:
        """Returns the checked document, unless it is closed, excluded or has faulty settings."""
        try:
            return self._current(uri)
        except (RulesError, SettingsError):
            return None

    def publish(self, uri: str) -> None:
        """Checks afresh, because the settings or an imported file may have changed too."""
        self._checked.pop(uri, None)
        document = self.workspace.get_text_document(uri) if uri in self.open_uris else None
        try:
            diagnostics = checked.diagnostics() if (checked := self._current(uri)) else []
        except (RulesError, SettingsError) as error:
            top = lsp.Range(lsp.Position(0, 0), lsp.Position(0, 0))
            message = f"this file was not checked: {error}"
            diagnostics = [
                lsp.Diagnostic(top, message, lsp.DiagnosticSeverity.Error, source=SOURCE)
            ]
        version = document.version if document else None
        self.text_document_publish_diagnostics(
            lsp.PublishDiagnosticsParams(uri, diagnostics, version)
        )

    def _current(self, uri: str) -> CheckedDocument | None:
        document = self.workspace.get_text_document(uri)
        if uri not in self.open_uris or is_excluded(document.path):
            return None
        if uri not in self._checked or self._checked[uri].text != document.source:
            path, encoding = document.path, self.workspace.position_encoding or "utf-16"
            language: Language = "python" if document.language_id == "python" else language_of(path)
            source = Source(path, normalised(document.source))
            analysis = analyse(source, language, self._settings_for(path))
            self._checked[uri] = CheckedDocument(uri, document.source, encoding, analysis)
        return self._checked[uri]


def serve(settings_for: Callable[[str], Settings]) -> bool:
    """Speaks the protocol on standard input and output. Returns whether it was shut down."""
    server = Server(settings_for)

    @server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: lsp.DidOpenTextDocumentParams) -> None:
        server.open_uris.add(params.text_document.uri)
        server.publish(params.text_document.uri)

    @server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
    async def changed(params: lsp.DidChangeTextDocumentParams) -> None:
        await asyncio.sleep(_PAUSE_SECONDS)
        uri, version = params.text_document.uri, params.text_document.version
        if server.workspace.get_text_document(uri).version == version:
            server.publish(uri)

    @server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
    def saved(_: lsp.DidSaveTextDocumentParams) -> None:
        for uri in server.open_uris:
            server.publish(uri)

    @server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: lsp.DidCloseTextDocumentParams) -> None:
        server.open_uris.discard(params.text_document.uri)
        server.publish(params.text_document.uri)

    @server.feature(lsp.TEXT_DOCUMENT_HOVER)
    def hover(params: lsp.HoverParams) -> lsp.Hover | None:
        checked = server.checked(params.text_document.uri)
        return checked.hover(params.position) if checked else None

    @server.feature(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions(trigger_characters=["."]))
    def completions(params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
        checked = server.checked(params.text_document.uri)
        return list(checked.completions(params.position)) if checked else []

    @server.feature(lsp.TEXT_DOCUMENT_INLAY_HINT)
    def inlay_hints(params: lsp.InlayHintParams) -> list[lsp.InlayHint]:
        checked = server.checked(params.text_document.uri)
        return list(checked.inlay_hints(params.range)) if checked else []

    quick_fixes_only = lsp.CodeActionOptions(code_action_kinds=[lsp.CodeActionKind.QuickFix])

    @server.feature(lsp.TEXT_DOCUMENT_CODE_ACTION, quick_fixes_only)
    def quick_fixes(params: lsp.CodeActionParams) -> list[lsp.CodeAction]:
        checked = server.checked(params.text_document.uri)
        return list(checked.quick_fixes(params.range)) if checked else []

    @server.feature(lsp.SHUTDOWN)
    def shut_down(_: None) -> None:
        server.was_shut_down = True

    # pygls closes the stream that it is given.
    server.start_io(stdout=os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
    return server.was_shut_down
