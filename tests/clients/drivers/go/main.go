// Drives the three Go clients. tests/clients/drivers/__init__.py gives the commands and the format.
package main

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
)

type header struct {
	name  string
	value []byte
}

type record struct {
	partition  int32
	key, value []byte
	headers    []header
}

type client struct {
	produce func(bootstrap, topic, codec string, records []record)
	consume func(bootstrap, topic, group string, count int)
}

var clients = map[string]client{
	"franz-go": {franzProduce, franzConsume},
	"sarama":   {saramaProduce, saramaConsume},
	"kafka-go": {kafkaGoProduce, kafkaGoConsume},
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func decode(field string) []byte {
	if field == "-" {
		return nil
	}
	return must(hex.AppendDecode([]byte{}, []byte(field[1:])))
}

func encode(data []byte) string {
	if data == nil {
		return "-"
	}
	return "x" + hex.EncodeToString(data)
}

func readRecords() (records []record) {
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 1<<24)
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		each := record{int32(must(strconv.Atoi(fields[0]))), decode(fields[1]), decode(fields[2]), nil}
		for i := 3; i < len(fields); i += 2 {
			each.headers = append(each.headers, header{string(decode(fields[i])), decode(fields[i+1])})
		}
		records = append(records, each)
	}
	check(lines.Err())
	return records
}

func (r record) print() {
	line := fmt.Sprint(r.partition, " ", encode(r.key), " ", encode(r.value))
	for _, each := range r.headers {
		line += " " + encode([]byte(each.name)) + " " + encode(each.value)
	}
	fmt.Println(line)
}

func main() {
	chosen, command, arguments := clients[os.Args[1]], os.Args[2], os.Args[3:]
	if command == "produce" {
		chosen.produce(arguments[0], arguments[1], arguments[2], readRecords())
	} else if command == "logins" {
		franzLogins(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5])
	} else if command == "member" {
		franzMember(arguments[0], arguments[1], arguments[2], arguments[3])
	} else {
		chosen.consume(arguments[0], arguments[1], arguments[2], must(strconv.Atoi(arguments[3])))
	}
}

func addresses(bootstrap string) []string {
	return strings.Split(bootstrap, ",")
}
