package report

import (
	"embed"
	"html/template"
	"io"
)

//go:embed page
var files embed.FS

// The style and scripts are parsed as templates too, which inlines them.
var page = template.Must(template.ParseFS(files, "page/*"))

// WriteHTML writes a page that needs no other file and no network.
func (r Run) WriteHTML(w io.Writer) error {
	return page.ExecuteTemplate(w, "timeline.html", r.document())
}
