// UTF-8 for TypeScript's client, which expects two web classes that QuickJS lacks. Import this before the client.

const CHUNK = 8192;

// escape and unescape, paired with the URI functions, are the only native UTF-8 codec here.
class TextEncoder {
  encode(text: string): Uint8Array {
    return Uint8Array.from(unescape(encodeURIComponent(text.toWellFormed())), (byte) => byte.charCodeAt(0));
  }
}

class TextDecoder {
  decode(bytes: Uint8Array = new Uint8Array()): string {
    let binary = "";
    for (let at = 0; at < bytes.length; at += CHUNK) {
      binary += Reflect.apply(String.fromCharCode, null, bytes.subarray(at, at + CHUNK));
    }
    const escaped = escape(binary);
    try {
      return decodeURIComponent(escaped);
    } catch {
      return binary; // tsc marks its internal names with a byte that is not UTF-8
    }
  }
}

Object.assign(globalThis, { TextEncoder, TextDecoder });

export {};
