// Saves a plot for print: black on white and at a fixed size, whatever the page's theme and width.
// HTML exports inline this file, so it cannot be a module.
//
// A button with `data-export-plot="svg"` or `"png"` saves the plot of its enclosing <figure>, under
// that element's `data-file-name`. The figure's `layout.meta.export_width` is in pixels.

(() => {
  const PRINT_FONT = { color: "#000", family: "Helvetica, Arial, sans-serif", size: 14 };
  const PRINT_BACKGROUND = "#fff";
  const SCALE_BY_FORMAT = { svg: 1, png: 4 };
  // Upper bounds in pixels, for PRINT_FONT.
  const LEGEND_CHARACTER_PX = 8;
  const LEGEND_SYMBOL_PX = 46;
  const LEGEND_LINE_PX = 23;
  const LEGEND_INSET_PX = 90;

  /** Return the height of the legend of `traces` in a figure of `width` pixels. */
  function estimateLegendHeight(traces, width) {
    const entries = traces.filter((trace) => trace.name && trace.showlegend !== false);
    const entryWidths = entries.map((trace) => LEGEND_SYMBOL_PX + LEGEND_CHARACTER_PX * trace.name.length);
    // Plotly aligns the entries of a legend that wraps in columns as wide as the widest.
    const columnCount = Math.max(1, Math.floor((width - LEGEND_INSET_PX) / Math.max(...entryWidths)));
    return 10 + LEGEND_LINE_PX * Math.ceil(entries.length / columnCount);
  }

  function exportPlot({ target }) {
    const format = target.dataset?.exportPlot;
    const figure = format && target.closest("figure");
    const plot = figure?.querySelector?.(".js-plotly-plot");
    if (!plot) {
      return;
    }
    // The page has wrapped and measured the legend for its own width.
    const data = plot.data.map((trace) => ({ ...trace, name: trace.name?.replaceAll("<br>", " ") }));
    const width = plot.layout.meta.export_width;
    const { legendHeight } = plot.dataset;
    const extraHeight = legendHeight ? estimateLegendHeight(data, width) - Number(legendHeight) : 0;
    const layout = {
      ...plot.layout,
      height: plot.clientHeight + extraHeight, // Plotly deletes layout.height when it resizes a plot
      margin: { ...plot.layout.margin, t: plot.layout.margin.t + extraHeight },
      font: PRINT_FONT,
      paper_bgcolor: PRINT_BACKGROUND,
      plot_bgcolor: PRINT_BACKGROUND,
    };
    Plotly.downloadImage(
      { data, layout },
      {
        format,
        filename: figure.dataset.fileName,
        width,
        height: layout.height,
        scale: SCALE_BY_FORMAT[format],
      },
    );
  }

  document.addEventListener("click", exportPlot);
})();
