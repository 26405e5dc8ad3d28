// The connection to tsc, and the one set of options under which every script is checked and emitted.

import "./encoding.ts";
import type { SourceFile } from "typescript/ast";
import { API, ModuleDetectionKind, ModuleKind, ModuleResolutionKind, NewLineKind, ScriptTarget } from "typescript/sync";
import type { Checker, Diagnostic, Snapshot } from "typescript/sync";

/** Given by the host: sends one request to tsc. A binary reply comes as base64, and a failure begins with "!". */
declare function relay(method: string, payload: string, binary: boolean): string;

export const LIBRARY = "/lib.d.ts";
export const DECLARATIONS = "/workflow.d.ts";
export const FUNCTIONS = "/host.d.ts";

const LANGUAGE = { target: ScriptTarget.ES2024, module: ModuleKind.ESNext, strict: true };
const CHECKING = {
  ...LANGUAGE,
  noLib: true,
  noResolve: true,
  types: [],
  allowJs: true,
  allowImportingTsExtensions: true,
  noEmit: true,
  moduleResolution: ModuleResolutionKind.Bundler,
  moduleDetection: ModuleDetectionKind.Force,
};
const EMITTING = {
  ...LANGUAGE,
  module: ModuleKind.CommonJS,
  allowJs: true,
  sourceMap: true,
  removeComments: true,
  newLine: NewLineKind.LF,
  moduleDetection: ModuleDetectionKind.Legacy,
};

/** Some files, open in the checker. */
export interface Opened {
  file(path: string): SourceFile;
  checker: Checker;
  syntaxErrors(path: string): readonly Diagnostic[];
  typeErrors(path: string): readonly Diagnostic[];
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

  /** `files` are texts, by path. */
  open<T>(files: Record<string, string>, use: (opened: Opened) => T): T {
    const script = { kind: "layer", files } as const;
    const snapshot = this.api.createSnapshot({
      fileSystem: { kind: "snapshot", snapshot: this.base.id, files: {}, fileSystem: script },
      createPrograms: [{ rootFiles: [LIBRARY, DECLARATIONS, ...Object.keys(files)], compilerOptions: CHECKING }],
    });
    try {
      const { program, checker } = snapshot.getProjects()[0];
      return use({
        file: (path) => program.getSourceFile(path)!,
        checker,
        syntaxErrors: (path) => program.getSyntacticDiagnostics(path),
        typeErrors: (path) => program.getSemanticDiagnostics(path),
      });
    } finally {
      snapshot.dispose();
    }
  }

  /** Imports and exports come out as uses of `require` and `exports`. */
  transpile(text: string, fileName: string): { code: string; mappings: string } {
    const output = this.api.transpileModule(text, { compilerOptions: EMITTING, fileName });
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
