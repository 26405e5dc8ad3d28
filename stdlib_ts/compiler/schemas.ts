// Gives each ask its JSON Schema. Reuse of finished work hashes it, so it depends on the type and on nothing else.

import type { CallExpression, Node } from "typescript/ast";
import { TypeFlags } from "typescript/sync";
import type { Checker, Type } from "typescript/sync";
import { Unfit, type Keywords } from "./docs.ts";
import type { Script } from "./script.ts";
import { ABSENT, Annotated, compare, Shape, Shapes } from "./shapes.ts";
import { members, type Call } from "./uses.ts";

const TYPED = new Set(["Agent.ask", "askUser", "hole", "schemaOf"]);
const MAX_PARTS = 20_000;
const ITEM_TAGS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "pattern", "format"];

/** Of a call of `hole`. */
export function isFilled(checker: Checker, { arguments: given }: CallExpression): boolean {
  return given.slice(1).some((argument) => checker.getTypeAtLocation(argument).getCallSignatures().length);
}

export class Schemas {
  readonly all: Keywords[] = [];
  private readonly indexes = new Map<string, number>();
  private readonly shapes: Shapes;

  constructor(private readonly script: Script) {
    this.shapes = new Shapes(script.checker);
  }

  /** The index in `all` of this call's schema; null for a plain reply, or for a call that is no ask. */
  indexOf({ name, node, anchor }: Call): number | null {
    if (!TYPED.has(name) || (name === "Agent.ask" && this.bringsSchema(node.arguments[1]))) return null;
    const { checker } = this.script;
    if (name === "hole" && isFilled(checker, node)) return null;
    const written = node.typeArguments?.[0];
    const inferred = () => checker.getTypeArgumentsForResolvedSignature(checker.getResolvedSignature(node))[0];
    let type: Type | undefined = written ? checker.getTypeFromTypeNode(written) : inferred();
    if (!type || type.isErrorType()) return null; // TypeScript has reported it
    if (!written && !(type.flags & (TypeFlags.Instantiable | TypeFlags.String))) type = this.awaited(type);
    const options = members(type).filter((member) => !(member.flags & ABSENT));
    if (!written && (type.flags & (TypeFlags.Any | TypeFlags.Unknown | TypeFlags.Void))) return null;
    try {
      const notes = options.every(({ flags }) => !(flags & TypeFlags.Object)) ? this.shapes.aliasNotes(written) : {};
      if (options.length === 1 && options[0].flags & TypeFlags.String && !ITEM_TAGS.some((tag) => tag in notes)) return null;
      const schema = new Writer().document(new Annotated(this.shapes.result(type, options.length ? options : members(type)), notes));
      // `{}` and the like come from a context that takes anything, and a plain reply is such a thing.
      if (!written && Object.keys(schema).join() === "type" && this.takesString(type)) return null;
      return this.indexFor(schema);
    } catch (error) {
      if (!(error instanceof Unfit)) throw error;
      // Only code can fill such a hole.
      if (name === "hole") return this.indexFor(members(type).every(({ flags }) => flags & ABSENT) ? { type: "null" } : { not: {} });
      if (written || !this.takesString(type)) this.script.error(9002, written ?? anchor, error.message);
      return null;
    }
  }

  private indexFor(schema: Keywords): number {
    const text = JSON.stringify(schema);
    if (!this.indexes.has(text)) this.indexes.set(text, this.all.push(schema) - 1);
    return this.indexes.get(text)!;
  }

  private bringsSchema(options: Node | undefined): boolean {
    const { checker } = this.script;
    return options !== undefined && members(checker.getTypeAtLocation(options)).every((type) => {
      const property = checker.getPropertyOfType(type, "schema");
      return property && members(checker.getTypeOfSymbol(property)).every((one) => checker.getPropertyOfType(one, "__type"));
    });
  }

  /** A context such as an async function's return type offers `T | PromiseLike<T>`; an answer is never a promise. */
  private awaited(type: Type): Type {
    if (members(type).some(({ flags }) => flags & TypeFlags.Instantiable)) return type;
    return this.script.checker.getAwaitedType(type) ?? type;
  }

  private takesString(type: Type): boolean {
    return this.script.checker.isTypeAssignableTo(this.script.checker.getStringType(), type);
  }
}

/** Writes out one schema: shapes in place, except those that refer to themselves, which go in `$defs`. */
class Writer {
  private readonly names = new Map<Shape, string>();
  private readonly cyclic = new Map<Shape, boolean>();
  private readonly definitions = new Map<string, Keywords>();
  private parts = 0;

  document(root: Annotated): Keywords {
    const schema = this.schema(root);
    if (!this.definitions.size) return schema;
    return { ...schema, $defs: Object.fromEntries([...this.definitions].sort(([a], [b]) => compare(a, b))) };
  }

  private schema(part: Shape | Annotated | Keywords): Keywords {
    if (++this.parts > MAX_PARTS) throw new Unfit("The result type is too large to show to an agent. Ask for a simpler type.");
    if (part instanceof Annotated) return annotate(this.schema(part.shape), part.notes);
    if (!(part instanceof Shape)) return part;
    if (!part.name || !this.isCyclic(part)) return this.expand(part.keywords);
    if (!this.names.has(part)) {
      const stem = part.name.replace(/[^A-Za-z0-9_]/g, "_");
      let name = stem;
      for (let count = 2; this.definitions.has(name); count++) name = `${stem}${count}`;
      this.names.set(part, name);
      this.definitions.set(name, {});
      this.definitions.set(name, this.expand(part.keywords));
    }
    return { $ref: `#/$defs/${this.names.get(part)}` };
  }

  private expand({ anyOf, ...keywords }: Keywords): Keywords {
    const out = { ...keywords };
    for (const key of ["items", "additionalProperties"]) {
      if (keywords[key]) out[key] = this.schema(keywords[key] as Shape);
    }
    if (keywords.prefixItems) out.prefixItems = (keywords.prefixItems as Shape[]).map((item) => this.schema(item));
    for (const key of ["properties", "patternProperties"]) {
      const entries = Object.entries((keywords[key] ?? {}) as Record<string, Annotated | Shape | false>);
      if (keywords[key]) out[key] = Object.fromEntries(entries.map(([name, part]) => [name, part && this.schema(part)]));
    }
    if (!anyOf) return out;
    // The checker orders a union by where its members are declared. Visit them by content, since that numbers `$defs`.
    const visited = (anyOf as (Shape | Keywords)[]).map((option) => [outline(option, 2), option] as const);
    const written = visited.sort(([a], [b]) => compare(a, b)).map(([, option]) => this.schema(option));
    const distinct = new Map(written.map((option) => [JSON.stringify(option), option]));
    const options = [...distinct.keys()].sort().map((text) => distinct.get(text)!);
    return options.length === 1 ? annotate(options[0], out) : { ...out, anyOf: options };
  }

  private isCyclic(shape: Shape): boolean {
    if (!this.cyclic.has(shape)) {
      const reached = new Set(children(shape));
      for (const next of reached) for (const child of children(next)) reached.add(child);
      this.cyclic.set(shape, reached.has(shape));
    }
    return this.cyclic.get(shape)!;
  }
}

function children({ keywords }: Shape): Shape[] {
  const { items, additionalProperties, prefixItems = [], anyOf = [], properties = {}, patternProperties = {} } = keywords;
  return [items, additionalProperties, ...[prefixItems, anyOf, properties, patternProperties].flatMap((each) => Object.values(each!))]
    .map((part) => (part instanceof Annotated ? part.shape : part))
    .filter((part) => part instanceof Shape);
}

/** A key that tells shapes apart by their first few levels. */
function outline(part: Shape | Keywords, depth: number): string {
  if (!(part instanceof Shape)) return JSON.stringify(part);
  const { type, const: value, properties } = part.keywords;
  const inner = depth ? children(part).map((child) => outline(child, depth - 1)).sort() : [];
  return [part.name, type, value, Object.keys(properties ?? {}), inner].join("|");
}

/** A bound on numbers or strings would mean nothing on an array, so there it goes to the items. */
function annotate(schema: Keywords, notes: Keywords): Keywords {
  const entries = Object.entries(notes);
  if (!entries.length) return schema;
  const forItems = schema.items ? entries.filter(([tag]) => ITEM_TAGS.includes(tag)) : [];
  const own = Object.fromEntries(entries.filter((entry) => !forItems.includes(entry)));
  if (own.description && schema.description && own.description !== schema.description) own.description += `\n${schema.description}`;
  if (forItems.length) own.items = annotate(schema.items as Keywords, Object.fromEntries(forItems));
  return { ...schema, ...own };
}
