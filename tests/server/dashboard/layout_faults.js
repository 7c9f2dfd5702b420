// What a reader could not read: text that is cut off, too small or under other text, and numbers that break.
() => {
  const faults = [];
  const width = document.documentElement.clientWidth;
  const report = (fault, text) => faults.push(`${fault}: ${text.trim().slice(0, 40)}`);
  for (const node of document.querySelectorAll("html, main, main :is(section, div, td, th, pre, p):not(.chart)")) {
    if (node.scrollWidth > node.clientWidth + 1) report("wider than its box", node.textContent);
  }
  for (const chart of document.querySelectorAll(".chart")) {
    const frame = chart.getBoundingClientRect();
    const labels = [...chart.querySelectorAll("text")].map((label) => [label, label.getBoundingClientRect()]);
    for (const [label, box] of labels) {
      if (parseFloat(getComputedStyle(label).fontSize) * label.getScreenCTM().d < 11) report("small", label.textContent);
      if (box.left < frame.left - 1 || box.right > frame.right + 1) report("outside its chart", label.textContent);
      const overlaps = ([other, at]) =>
        other !== label && at.left < box.right && box.left < at.right && Math.abs(at.top - box.top) < 10;
      if (labels.some(overlaps)) report("under another label", label.textContent);
    }
  }
  const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  for (const range = new Range(); texts.nextNode(); ) {
    const text = texts.currentNode;
    range.selectNodeContents(text);
    if ([...range.getClientRects()].some((box) => box.width && text.data.trim() && (box.left < 0 || box.right > width))) {
      report("off the screen", text.data);
    }
    for (const number of text.data.matchAll(/(?<![^\s(])-?\d[\d.,]*(e[-+]?\d+)?(?![^\s,)])/g)) {
      range.setStart(text, number.index);
      range.setEnd(text, number.index + number[0].length);
      if (new Set([...range.getClientRects()].filter((box) => box.width).map((box) => box.top)).size > 1) {
        report("broken", number[0]);
      }
    }
  }
  return faults;
}
