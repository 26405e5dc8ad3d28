// The connection to tsc, and the one set of options under which every script is checked and emitted.

import "./encoding.ts";
import type { SourceFile } from "typescript/ast";
import { API, ModuleDetectionKind, ModuleKind, NewLineKind, ScriptTarget } from "typescript/sync";
import type { Checker, Diagnostic, Snapshot } from "typescript/sync";

/** Given by the host: sends one request to tsc. A binary reply comes as base64, and a failure begins with "!". */
declare function relay(method: string, payload: string, binary: boolean): string;

export const LIBRARY = "/lib.d.ts";
export const DECLARATIONS = "/workflow.d.ts";
export const SCRIPT = "/script.ts";

const LANGUAGE = { target: ScriptTarget.ES2024, module: ModuleKind.ESNext, strict: true };
const CHECKING = { ...LANGUAGE, noLib: true, noResolve: true, types: [], moduleDetection: ModuleDetectionKind.Force };
const EMITTING = {
  ...LANGUAGE,
  sourceMap: true,
  removeComments: true,
  newLine: NewLineKind.LF,
  moduleDetection: ModuleDetectionKind.Legacy,
};

/** One script, open in the checker. */
export interface Opened {
  file: SourceFile;
  checker: Checker;
  syntaxErrors(): readonly Diagnostic[];
  typeErrors(): readonly Diagnostic[];
}

export class Session {
  readonly declarations: SourceFile;
  private readonly api: API;
  /** Stays open so that tsc keeps the library and the script API parsed. */
  private readonly base: Snapshot;

  constructor(library: string, declarations: string) {
    const decoder = new (globalThis as any).TextDecoder();
    this.api = new API({
      transport: {
        lastBytesSent: 0,
        lastBytesReceived: 0,
        requestSync: (method, payload) => request(method, payload ?? "", false),
        requestBinarySync: (method, payload) => Uint8Array.fromBase64(request(method, decoder.decode(payload), true)),
        close() {},
      },
    });
    this.base = this.api.createSnapshot({
      fileSystem: { kind: "full", files: { [LIBRARY]: library, [DECLARATIONS]: declarations } },
      createPrograms: [{ rootFiles: [LIBRARY, DECLARATIONS], compilerOptions: CHECKING }],
    });
    this.declarations = this.base.getProjects()[0].program.getSourceFile(DECLARATIONS)!;
  }

  open<T>(text: string, use: (opened: Opened) => T): T {
    const script = { kind: "layer", files: { [SCRIPT]: text } } as const;
    const snapshot = this.api.createSnapshot({
      fileSystem: { kind: "snapshot", snapshot: this.base.id, files: {}, fileSystem: script },
      createPrograms: [{ rootFiles: [LIBRARY, DECLARATIONS, SCRIPT], compilerOptions: CHECKING }],
    });
    try {
      const { program, checker } = snapshot.getProjects()[0];
      return use({
        file: program.getSourceFile(SCRIPT)!,
        checker,
        syntaxErrors: () => program.getSyntacticDiagnostics(SCRIPT),
        typeErrors: () => program.getSemanticDiagnostics(SCRIPT),
      });
    } finally {
      snapshot.dispose();
    }
  }

  transpile(text: string): { code: string; mappings: string } {
    const output = this.api.transpileModule(text, { compilerOptions: EMITTING, fileName: SCRIPT });
    return {
      code: output.outputText.slice(0, output.outputText.lastIndexOf("//# sourceMappingURL=")),
      mappings: JSON.parse(output.sourceMapText!).mappings,
    };
  }
}

function request(method: string, payload: string, binary: boolean): string {
  const reply = relay(method, payload, binary);
  if (reply.startsWith("!")) throw new Error(reply.slice(1));
  return reply;
}
