package pi_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/pi"
)

// printer is a sink. To trace pi, use an adapter's stream.
type printer struct{}

func (printer) Record(e *event.Event) { fmt.Println(e.Type, e.Tool.Name) }

func ExampleDecoder() {
	output := strings.NewReader(`{"type":"tool_execution_start","toolCallId":"c","toolName":"read","args":{"path":"a.txt"}}
a line that is not JSON
{"type":"tool_execution_end","toolCallId":"c","toolName":"read","result":{},"isError":false}`)

	decoder := pi.NewDecoder(printer{})
	if _, err := decoder.ReadFrom(output); err != nil {
		log.Fatal(err)
	}
	if err := decoder.Close(); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n", decoder.Counts())
	// Output:
	// tool_execution_start read
	// tool_execution_end read
	// {Lines:3 Unknown:0 Malformed:1 Oversized:0}
}
