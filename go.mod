module stompgate

go 1.26
