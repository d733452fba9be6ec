/** The data that `packing.py` put in the element with this id. */
export async function unpack(id) {
  const text = atob(document.getElementById(id).textContent);
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const end = bytes.indexOf(10);
  const head = new TextDecoder().decode(bytes.subarray(0, end));
  return JSON.parse(head, (_, value) => (value?.$array ? array(bytes.subarray(end + 1), ...value.$array) : value));
}

function array(bytes, start, length, planes, perUnit) {
  const values = new Float64Array(length);
  for (let at = 0; at < length; at++) {
    let unsigned = 0;
    for (let plane = planes - 1; plane >= 0; plane--) unsigned = 256 * unsigned + bytes[start + plane * length + at];
    values[at] = (unsigned % 2 ? -(unsigned + 1) : unsigned) / 2 / perUnit;
  }
  return values;
}
