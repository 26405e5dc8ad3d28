// Turns the checker's types into shapes: JSON Schema whose subschemas are shared objects, and may form cycles.

import * as ts from "typescript/ast";
import { ElementFlags, ObjectFlags, SymbolFlags, TypeFlags } from "typescript/sync";
import type { Checker, Symbol, TemplateLiteralType, TupleTypeReference, Type } from "typescript/sync";
import { keywordsOf, Unfit, type Keywords } from "./docs.ts";
import { LIBRARY } from "./session.ts";
import { members } from "./uses.ts";

export class Shape {
  keywords: Keywords = {};
  /** What to call it if it refers to itself. */
  name?: string;
}

/** A shape where it is used, with the doc comment of that place. */
export class Annotated {
  constructor(readonly shape: Shape, readonly notes: Keywords) {}
}

export const ABSENT = TypeFlags.Undefined | TypeFlags.Void | TypeFlags.Never;
const MAX_DEPTH = 100;
const MAX_TYPES = 5000;
const NUMERIC = String.raw`-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?`;
const SUBSTITUTES: Record<string, string> = {
  Date: "an ISO 8601 string",
  Map: "a Record",
  ReadonlyMap: "a Record",
  Set: "an array",
  ReadonlySet: "an array",
  Promise: "the type that it resolves to",
};

export class Shapes {
  private readonly known = new Map<Type, Shape>();
  /** The way from the result to the type in hand, for messages. */
  private path: string[] = [];
  private added: Type[] = [];

  constructor(private readonly checker: Checker) {}

  /** The shape of a result that is one of these types. Throws `Unfit`. */
  result(type: Type, options: readonly Type[]): Shape {
    this.path = [];
    this.added = [];
    try {
      if (options.length === members(type).length) return this.of(type);
      return options.length === 1 ? this.of(options[0]) : Object.assign(new Shape(), { keywords: this.union(options) });
    } catch (error) {
      for (const unfinished of this.added) this.known.delete(unfinished);
      if (!(error instanceof Unfit)) throw error;
      const path = this.path.slice(0, 8).join("").replace(/^\./, "") + (this.path.length > 8 ? "…" : "");
      throw new Unfit(`${path ? `\`${path}\` in the result type` : "The result type"} ${error.message}`);
    }
  }

  /** The doc comment of the alias that a written type names. The checker forgets aliases of primitive types. */
  aliasNotes(written: ts.Node | undefined, depth = 0): Keywords {
    if (!written || depth > 8) return {};
    if (ts.isUnionTypeNode(written)) {
      const named = written.types.filter((type) => !/^(?:null|undefined)$/.test(type.getText()));
      return named.length === 1 ? this.aliasNotes(named[0], depth + 1) : {};
    }
    if (!ts.isTypeReferenceNode(written)) return {};
    const named = this.checker.getSymbolAtLocation(written.typeName);
    const alias = declarationOf(named && named.flags & SymbolFlags.Alias ? this.checker.getAliasedSymbol(named) : named);
    if (!alias || !ts.isTypeAliasDeclaration(alias)) return {};
    return { ...this.aliasNotes(alias.type, depth + 1), ...keywordsOf(alias) };
  }

  private of(type: Type, step = ""): Shape {
    let shape = this.known.get(type);
    if (shape) return shape;
    this.known.set(type, (shape = new Shape()));
    this.path.push(step);
    if (this.added.push(type) > MAX_TYPES || this.path.length > MAX_DEPTH) {
      throw new Unfit("is too large, or expands without end. Ask for a simpler type.");
    }
    const isNamed = type.flags & (TypeFlags.StructuredType | TypeFlags.EnumLike);
    const symbol = isNamed ? (type.getAliasSymbol() ?? type.getSymbol()) : undefined;
    const declaration = declarationOf(symbol);
    const hasName = declaration && symbol!.flags & (SymbolFlags.TypeAlias | SymbolFlags.Interface | SymbolFlags.Enum);
    const keywords = this.describe(type);
    shape.keywords = hasName ? { ...keywordsOf(declaration), ...keywords } : keywords;
    shape.name = hasName ? symbol!.name : keywords.type === "object" ? "Object" : undefined;
    this.path.pop();
    return shape;
  }

  private describe(type: Type): Keywords {
    const { flags } = type;
    if (flags & (TypeFlags.Any | TypeFlags.Unknown)) return {};
    if (flags & TypeFlags.Null) return { type: "null" };
    if (flags & TypeFlags.Boolean) return { type: "boolean" };
    if (flags & (TypeFlags.String | TypeFlags.StringMapping)) return { type: "string" };
    if (flags & TypeFlags.NonPrimitive) return { type: "object" };
    if (type.isUnionType()) return this.union(type.getTypes());
    if (flags & (TypeFlags.Number | TypeFlags.Enum)) return { type: "number" };
    if (isValue(type)) return { type: typeof type.value, const: type.value };
    if (type.isTemplateLiteralType()) return { type: "string", pattern: pattern(type) };
    if (flags & TypeFlags.Instantiable) {
      throw new Unfit(
        `is the type parameter \`${this.checker.typeToString(type)}\`, which has no schema when the script is checked. Take a ` +
          "parameter `schema: Schema<T>`, write `ask(text, { schema })`, and let each caller pass `schemaOf<Concrete>()`.",
      );
    }
    if (type.isIntersectionType()) {
      const parts = type.getTypes();
      const branded = parts.find((part) => !(part.flags & (TypeFlags.Object | TypeFlags.NonPrimitive)) || this.checker.isArrayType(part));
      if (branded) return this.describe(branded);
      for (const part of parts) this.requirePlain(part);
      return this.object(type);
    }
    if (type.isTupleType()) return this.tuple(type);
    if (type.isTypeReference() && this.checker.isArrayType(type)) {
      const [item] = this.checker.getTypeArguments(type);
      return item.flags & TypeFlags.Never ? { type: "array", maxItems: 0 } : { type: "array", items: this.of(item, "[]") };
    }
    if (!type.isObjectType()) throw this.unfit(type, flags & TypeFlags.BigIntLike ? "a number or a string" : flags & ABSENT ? "null, or a plain `ask` with no type" : undefined);
    this.requirePlain(type);
    return this.object(type);
  }

  private requirePlain(type: Type): void {
    if (!type.isObjectType() || type.objectFlags & ObjectFlags.Mapped) return;
    const symbol = type.getSymbol();
    if (!symbol) return;
    if (symbol.flags & SymbolFlags.Class) throw this.unfit(type, "an interface with its data");
    if (symbol.flags & SymbolFlags.Interface && symbol.declarations[0]?.path === LIBRARY) throw this.unfit(type, SUBSTITUTES[symbol.name]);
  }

  private unfit(type: Type, substitute = "strings, numbers, booleans, null, arrays and plain objects"): Unfit {
    return new Unfit(`is \`${this.checker.typeToString(type)}\`, which JSON cannot carry. Use ${substitute}.`);
  }

  private union(all: readonly Type[]): Keywords {
    const types = all.filter((type) => !(type.flags & ABSENT));
    if (!types.length) throw this.unfit(all[0], "null, or a plain `ask` with no type");
    const isBoolean = (type: Type) => type.isBooleanLiteralType();
    const anyBoolean = types.filter(isBoolean).length === 2;
    const options: (Shape | Keywords)[] = anyBoolean ? [{ type: "boolean" }] : [];
    const values: (string | number | boolean)[] = [];
    for (const type of types) {
      if (anyBoolean && isBoolean(type)) continue;
      if (!isValue(type)) {
        options.push(this.of(type));
        continue;
      }
      const member = type.flags & TypeFlags.EnumLiteral ? declarationOf(type.getSymbol()) : undefined;
      const notes = member ? keywordsOf(member) : {};
      if (notes.description) options.push({ description: notes.description, const: type.value });
      else values.push(type.value);
    }
    for (const kind of ["boolean", "number", "string"]) {
      const ofKind = [...new Set(values.filter((value) => typeof value === kind))].sort(compare);
      if (ofKind.length) options.push(ofKind.length > 1 ? { type: kind, enum: ofKind } : { type: kind, const: ofKind[0] });
    }
    return { anyOf: options };
  }

  private tuple(type: TupleTypeReference): Keywords {
    const flags = type.getTarget().elementFlags;
    const types = this.checker.getTypeArguments(type).slice(0, flags.length);
    const shapes = types.map((item, index) => this.of(item, `[${index}]`));
    const rest = flags.findIndex((flag) => flag & ElementFlags.Variable);
    if (rest >= 0 && rest < flags.length - 1) {
      throw new Unfit("is a tuple with elements after its rest element, which a schema cannot express. Use an object, or put the rest last.");
    }
    const prefixItems = rest < 0 ? shapes : shapes.slice(0, rest);
    return {
      type: "array",
      ...(prefixItems.length ? { prefixItems } : {}),
      minItems: flags.filter((flag) => flag & ElementFlags.Required).length,
      ...(rest < 0 ? { maxItems: shapes.length } : { items: shapes[rest] }),
    };
  }

  private object(type: Type): Keywords {
    const { checker } = this;
    const isSimple = hasOnlyFields(type);
    if (!isSimple && (type.getCallSignatures().length || type.getConstructSignatures().length)) throw this.unfit(type, "data in place of a function");
    const symbols = inStableOrder(checker.getPropertiesOfType(type));
    const types = symbols.length ? checker.getTypeOfSymbol(symbols) : [];
    const properties: Record<string, Annotated> = Object.create(null);
    const required: string[] = [];
    symbols.forEach((symbol, index) => {
      const all = members(types[index]);
      const present = all.filter((member) => !(member.flags & ABSENT));
      const optional = symbol.flags & SymbolFlags.Optional || present.length < all.length;
      if (!present.length && symbol.flags & SymbolFlags.Optional) return;
      if (String(symbol.escapedName).startsWith("__@")) throw new Unfit("has a symbol for a key, which JSON cannot carry. Use a string key.");
      this.path.push(`.${symbol.name}`);
      const declaration = declarationOf(symbol) as (ts.Node & { type?: ts.Node }) | undefined;
      const shape = this.of(present.length === 1 ? present[0] : types[index]);
      properties[symbol.name] = new Annotated(shape, declaration ? this.propertyNotes(declaration, present) : {});
      this.path.pop();
      if (!optional) required.push(symbol.name);
    });
    const keywords: Keywords = { type: "object" };
    if (symbols.length) Object.assign(keywords, { properties, required: required.sort(), additionalProperties: false });
    const patterns: Record<string, Shape | false> = {};
    for (const { keyType, valueType } of isSimple ? [] : checker.getIndexInfosOfType(type)) {
      const value = valueType.flags & TypeFlags.Never ? false : this.of(valueType, "[key]");
      if (keyType.flags & TypeFlags.Number) patterns[`^${NUMERIC}$`] = value;
      else if (keyType.isTemplateLiteralType()) patterns[pattern(keyType)] = value;
      else if (!(keyType.flags & TypeFlags.ESSymbolLike)) keywords.additionalProperties = value;
    }
    return Object.keys(patterns).length ? { additionalProperties: false, ...keywords, patternProperties: patterns } : keywords;
  }

  private propertyNotes(declaration: ts.Node & { type?: ts.Node }, types: readonly Type[]): Keywords {
    const own = keywordsOf(declaration);
    const written = declaration.type;
    if (!written) return own;
    if (types.every((type) => !(type.flags & TypeFlags.Object))) return { ...this.aliasNotes(written), ...own };
    if (!ts.isArrayTypeNode(written) || !ts.isTypeReferenceNode(written.elementType)) return own;
    if (this.checker.getTypeFromTypeNode(written.elementType).flags & TypeFlags.StructuredType) return own;
    const { description: _, default: __, ...constraints } = this.aliasNotes(written.elementType);
    return { ...constraints, ...own };
  }
}

/** Whether its declaration shows that it has no signatures of any kind, which saves three requests to the checker. */
function hasOnlyFields(type: Type): boolean {
  if (!type.isObjectType() || !(type.objectFlags & ObjectFlags.Interface)) return false;
  const symbol = type.getSymbol();
  const declaration = symbol?.declarations.length === 1 ? declarationOf(symbol) : undefined;
  if (!declaration || !ts.isInterfaceDeclaration(declaration) || declaration.heritageClauses?.length) return false;
  return declaration.members.every((member) => ts.isPropertySignatureDeclaration(member) && !ts.isComputedPropertyName(member.name));
}

function isValue(type: Type): type is Type & { value: string | number | boolean } {
  return type.isStringLiteralType() || type.isNumberLiteralType() || type.isBooleanLiteralType();
}

export function compare<T>(a: T, b: T): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

function declarationOf(symbol: Symbol | undefined): ts.Node | undefined {
  const handle = symbol?.declarations[0];
  return handle && handle.path !== LIBRARY ? handle.resolve() : undefined;
}

/** Each interface's fields as written, since order guides a model; but the interfaces by content, not by position. */
function inStableOrder(symbols: readonly Symbol[]): Symbol[] {
  const groups = new Map<ts.Node | undefined, Symbol[]>();
  for (const symbol of symbols) {
    const owner = declarationOf(symbol)?.parent;
    (groups.get(owner) ?? groups.set(owner, []).get(owner)!).push(symbol);
  }
  return [...groups.values()].sort((a, b) => compare(a[0].name, b[0].name)).flat();
}

function pattern(type: TemplateLiteralType): string {
  const holes = type.getTypes().map(({ flags }) => (flags & TypeFlags.Number ? NUMERIC : flags & TypeFlags.BigInt ? "-?\\d+" : "[\\s\\S]*"));
  return `^${type.texts.map((text, index) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") + (holes[index] ?? "")).join("")}$`;
}
